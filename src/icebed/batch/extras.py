"""What a glacier's directory holds beside its maps and tables: the index's layers, the products and the report."""

from functools import partial
from typing import Literal

from icebed.output.glacier import Estimate
from icebed.processes import run_in_forks
from icebed.report.web_layers import build_index_script
from icebed.settings import Settings


def render_extras(
    estimate: Estimate,
    kind: Literal["", "products", "report"],
    studies: dict[str, bytes],
    settings: Settings,
    processes: int,
) -> dict[str, bytes]:
    """Return the files by path. `studies` are their CSV files. Libraries are imported only for what is requested."""
    if not kind:
        return {"map.js": build_index_script(estimate, None)} if settings.report is None else {}
    from icebed.output.derived import build_product_files, compute_derived_products

    if kind == "products":
        derived = compute_derived_products(estimate, settings)
        files = {"map.js": build_index_script(estimate, derived.lakes)} if settings.report is None else {}
        return files | build_product_files(estimate, derived)
    from icebed.report.figures import list_drawings, render_figure
    from icebed.report.glacier_page import build_report_files, parse_study_tables
    from icebed.report.maps import MapPlotter

    plotter, tables = MapPlotter(estimate), parse_study_tables(studies)
    requested = list_drawings(plotter, tables)
    with run_in_forks([partial(render_figure, draw) for draw in requested.values()], processes) as rendered:
        derived = compute_derived_products(estimate, settings)
        files = {"map.js": build_index_script(estimate, derived.lakes)} | build_product_files(estimate, derived)
        figures = {
            "outlook": render_figure(partial(plotter.plot_derived_products, derived.lakes, derived.profiles))
        } | dict(zip(requested, rendered))
    return files | build_report_files(estimate, derived, figures, tables)
