"""One glacier's report."""

import base64
import io
import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from icebed.arrays import Columns
from icebed.output.derived import DerivedProducts
from icebed.output.formats import encode_csv
from icebed.output.glacier import Estimate
from icebed.products.result import MAX_FAR_FRACTION
from icebed.report import charts
from icebed.report.charts import get_model_names
from icebed.report.figures import RenderedFigure
from icebed.report.layer_styles import describe_layers
from icebed.report.maps import format_crs
from icebed.report.pages import render_template
from icebed.report.references import select_references
from icebed.report.web_layers import (
    REPORT_DETAIL,
    convert_to_page_degrees,
    pack_glacier,
    simplify_rings,
    summarize_layers,
)
from icebed.settings import RESULT_SETTING_NAMES, resolve_settings

OUTLINE_DETAIL = 300


def parse_study_tables(files: dict[str, bytes]) -> dict[str, Columns]:
    """From the studies' CSV files, by their paths."""
    return {Path(path).stem: pd.read_csv(io.BytesIO(text)).to_dict("list") for path, text in files.items()}


def build_report_files(
    estimate: Estimate, derived: DerivedProducts, figures: dict[str, RenderedFigure], studies: dict[str, Columns]
) -> dict[str, bytes]:
    """By path within the glacier's directory."""
    site, result = estimate.site, estimate.final
    summary = estimate.build_summary(result)
    files = {f"figures/{name}.pdf": figure.pdf for name, figure in figures.items()}
    files["figures/histogram.csv"] = encode_csv(charts.tabulate_histogram(result.tables["scatter"]))
    files["report.html"] = render_template(
        "report.html",
        summary=summary,
        references=select_references(summary),
        raster_names=list(site.layers),
        cell_errors=(result.uncertainty.min(), result.uncertainty.max()),
        results=estimate.results,
        data=_build_map_data(estimate, derived),
        crs=format_crs(site.grid.crs),
        names=get_model_names(estimate),
        scores=_collect_scores(estimate),
        depths=_summarize_depths(result.tables["sections"]),
        differences=[f"compare/minus_{name}.tif" for name in estimate.compute_differences()],
        changed=_list_changed_settings(
            estimate.settings,
            resolve_settings({"method": estimate.settings["method"]}).dump_sections(*RESULT_SETTING_NAMES),
        ),
        drawn_every=charts.compute_point_stride(len(site.radar)),
        max_far_fraction=MAX_FAR_FRACTION,
        images={name: base64.b64encode(figure.jpeg).decode() for name, figure in figures.items()},
        lakes=[lake.figures for lake in derived.lakes],
        lake_totals=derived.lake_totals,
        change=result.change,
        profiles=derived.profiles,
        studies=studies,
    )
    return files


def _build_map_data(estimate: Estimate, derived: DerivedProducts) -> dict[str, Any]:
    outline = shapely.transform(estimate.site.outline, partial(convert_to_page_degrees, estimate))
    statistics = summarize_layers(estimate)
    return {
        "layers": describe_layers([*statistics, "lakes"]),
        "glacier": {"rings": simplify_rings(outline, OUTLINE_DETAIL), "statistics": statistics},
        "packed": pack_glacier(estimate, derived.lakes, REPORT_DETAIL),
    }


def _summarize_depths(sections: Columns) -> list[tuple[str, float, float]]:
    on_ice = pd.DataFrame(sections).query("on_ice").groupby("section", sort=False)["thickness_m"]
    return [(str(name), float(depths.mean()), float(depths.max())) for name, depths in on_ice]


def _list_changed_settings(settings: dict[str, Any], defaults: dict[str, Any], prefix: str = "") -> list[str]:
    """Each setting that is not the default, with its value."""
    found = []
    for name, value in settings.items():
        if isinstance(value, dict):
            found += _list_changed_settings(value, defaults[name], f"{prefix}{name}.")
        elif json.dumps(value) != json.dumps(defaults[name]) and name != "networks":
            found.append(f"{prefix}{name} = {value}")
    return found


def _collect_scores(estimate: Estimate) -> list[dict[str, Any]]:
    """The final model's rows first. Other people's models stand once, on the radar that it is scored on."""
    table = pd.concat(pd.DataFrame(result.tables["scores"]) for result in reversed(estimate.results.values()))
    table = table.drop_duplicates(["model", "section", "gaps"]).query("points > 0")
    return table.assign(whole=table.section.str.startswith("all radar")).to_dict("records")
