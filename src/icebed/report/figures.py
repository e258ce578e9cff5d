"""Which figures a report has, and each one's PDF and its picture for the page."""

import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import matplotlib
import pypdfium2
from fontTools import subset
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, findfont, fontManager

from icebed.arrays import Columns
from icebed.files import get_cache_directory, write_atomically
from icebed.report import charts
from icebed.report.maps import MapPlotter

PAGE_DPI, POINTS_PER_INCH = 160, 72
FONT = "DejaVu Sans"
LATIN = [*range(0x180), ord("−")]
LAYOUT_TABLES = ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1,
    "text.parse_math": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "pdf.compression": 1,
}

Drawing = Callable[[], Figure]


class RenderedFigure(NamedTuple):
    pdf: bytes
    jpeg: bytes


def list_drawings(plotter: MapPlotter, studies: dict[str, Columns]) -> dict[str, Drawing]:
    """All but the outlook, which waits for the lakes. The slowest are first, so that processes end together."""
    estimate = plotter.estimate
    found: dict[str, Drawing] = {}
    if estimate.compute_differences():
        found["differences"] = plotter.plot_differences
    if "aat" in estimate.results and estimate.site.radar:
        found |= {"models": plotter.plot_models, "against_radar": partial(charts.plot_against_radar, estimate)}
    if estimate.final.change:
        found["change"] = plotter.plot_change
    if studies:
        found["studies"] = partial(charts.plot_studies, studies)
    return found | {
        "bed_and_uncertainty": plotter.plot_bed_and_uncertainty,
        "thickness": plotter.plot_thickness,
        "cross_sections": partial(charts.plot_sections, estimate, long=False),
        "training": partial(charts.plot_training, estimate),
        "sections": plotter.plot_sections,
        "long_sections": partial(charts.plot_sections, estimate, long=True),
        "by_elevation": partial(charts.plot_by_elevation, estimate.sum_by_elevation()),
        "histogram": partial(charts.plot_histogram, charts.tabulate_histogram(estimate.final.tables["scatter"])),
    }


@cache
def _load_font_families() -> list[str]:
    """Return a Latin subset of the font, then the font. Embedding from the whole font is over 5% of a run."""
    if not (path := get_cache_directory() / f"latin-{matplotlib.__version__}.ttf").exists():
        options = subset.Options(hinting=False, legacy_kern=True, drop_tables=LAYOUT_TABLES)
        font, subsetter = subset.load_font(findfont(FONT), options), subset.Subsetter(options)
        subsetter.populate(unicodes=LATIN)
        subsetter.subset(font)
        try:
            with write_atomically(path) as temporary:
                font.save(temporary)
        except OSError:
            return [FONT]
    fontManager.ttflist.append(FontEntry(fname=str(path), name=f"{FONT} Latin", size="scalable"))
    return [f"{FONT} Latin", FONT]


def render_figure(draw: Drawing) -> RenderedFigure:
    """The page's image is rasterised from the PDF, which takes a quarter of the time of a second `savefig`."""
    pdf, jpeg = io.BytesIO(), io.BytesIO()
    style: dict[Any, Any] = STYLE | {"font.family": _load_font_families()}
    # A user's text may have letters that the font lacks.
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        FigureCanvasPdf(draw()).print_figure(pdf, format="pdf", metadata={"CreationDate": None})
    picture = pypdfium2.PdfDocument(pdf.getvalue())[0].render(PAGE_DPI / POINTS_PER_INCH).to_pil()
    picture.save(jpeg, "jpeg", quality=85, subsampling=0)
    return RenderedFigure(pdf.getvalue(), jpeg.getvalue())
