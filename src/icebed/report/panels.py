"""Linear plots made of matplotlib's primitives, at fixed positions in inches.

With `Axes`, whose ticks and layout are most of the work, a report's figures take over twice as long.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, BboxTransform, BboxTransformTo, Transform, TransformedBbox

from icebed.arrays import Floats

WIDTH_IN = 7
TICK_IN, LETTER_IN, LINE_IN = 0.045, 0.072, 0.17
"""The length of a tick, the usual width of a letter, and the height of a line of text."""
type Limits = tuple[float, float]


class Box(NamedTuple):
    """In inches from the figure's lower left corner."""

    left: float
    bottom: float
    width: float
    height: float


class ColourScale(NamedTuple):
    colours: str
    low: float | np.floating
    high: float | np.floating

    def compute_colours(self, values: Floats | np.floating) -> Floats:
        """Return red, green, blue and opacity from 0 to 1. NaN is transparent."""
        return np.asarray(colormaps[self.colours]((values - self.low) / (self.high - self.low or 1)))


class _Image(Artist):
    """Pixels that go into the PDF as they are. Its transform maps the unit square to the page."""

    def __init__(self, pixels: np.ndarray) -> None:
        super().__init__()
        self.pixels = pixels

    def draw(self, renderer: Any) -> None:
        context = renderer.new_gc()
        context.set_clip_rectangle(self.get_clip_box())
        renderer.draw_image(context, 0, 0, self.pixels, Affine2D(self.get_transform().get_matrix()))
        context.restore()


def write_text(figure: Figure, x: float, y: float, text: str, **style: Any) -> None:
    """At a position in inches, and centred unless the style says otherwise."""
    style = {"ha": "center", "va": "center", "rotation_mode": "anchor"} | style
    figure.add_artist(Text(x, y, text, transform=figure.dpi_scale_trans, **style))


def draw_legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Draw labels with the styles of their lines along the figure's top, and make the figure taller to hold them."""
    rows: list[list[tuple[str, dict[str, Any], float]]] = [[]]
    for label, style in entries:
        width = 0.45 + LETTER_IN * len(label)
        if rows[-1] and sum(entry[2] for entry in rows[-1]) + width > WIDTH_IN:
            rows.append([])
        rows[-1].append((label, style, width))
    figure.set_figheight(figure.get_figheight() + LINE_IN * len(rows) + 0.08)
    for index, row in enumerate(rows):
        x, y = (WIDTH_IN - sum(entry[2] for entry in row)) / 2, figure.get_figheight() - LINE_IN * (index + 0.9)
        for label, style, width in row:
            sample = Line2D(x + np.array([0, 0.125, 0.25]), [y] * 3, markevery=[1], **style)
            figure.add_artist(sample).set_transform(figure.dpi_scale_trans)
            write_text(figure, x + 0.33, y, label, ha="left")
            x += width


class Panel:
    def __init__(self, figure: Figure, box: Box, x_limits: Limits, y_limits: Limits) -> None:
        self.figure, self.box = figure, box
        self.limits = [(low, high if high > low else low + 1) for low, high in (x_limits, y_limits)]
        self.to_inches = BboxTransform(Bbox(np.transpose(self.limits)), Bbox.from_bounds(*box)).frozen()
        self.transform = self.to_inches + figure.dpi_scale_trans
        self.clip_box = TransformedBbox(Bbox.from_bounds(*box), figure.dpi_scale_trans)

    def add_artist(self, artist: Artist, transform: Transform | None = None) -> None:
        """Artists are drawn in the order in which they are added."""
        artist.set_transform(transform or self.transform)
        artist.set_clip_box(self.clip_box)
        artist.set_zorder(0)
        self.figure.add_artist(artist)

    def draw_line(self, x: Any, y: Any, **style: Any) -> None:
        self.add_artist(Line2D(x, y, **style))

    def fill_between(self, x: Floats, lower: Floats, upper: Floats, **style: Any) -> None:
        """Positions where either limit is NaN are left out."""
        known = np.isfinite(lower + upper)
        corners = np.r_[np.c_[x, lower][known], np.c_[x, upper][known][::-1]]
        self.add_artist(Polygon(corners, linewidth=0, **style))

    def draw_image(self, colours: Floats, bounds: Sequence[float]) -> None:
        """`colours` are (rows, columns, 4) from 0 to 1, with the top row first."""
        placement = BboxTransformTo(Bbox.from_extents(*bounds)) + self.transform
        self.add_artist(_Image((255 * colours[::-1] + 0.5).astype(np.uint8)), placement)

    def write_label(self, point: Any, text: str, shift_in: Limits = (0, 0), **style: Any) -> None:
        x, y = self.to_inches.transform(point) + shift_in
        write_text(self.figure, x, y, text, **style)

    def write_title(self, text: str, **style: Any) -> None:
        left, bottom, _, height = self.box
        write_text(self.figure, left, bottom + height + 0.04, text, ha="left", va="bottom", **style)

    def draw_frame(self) -> None:
        left, bottom, width, height = self.box
        self._draw_rules(left + width * np.array([0, 1, 1, 0, 0]), bottom + height * np.array([0, 0, 1, 1, 0]))

    def draw_axis(self, side: str, count: int, title: str = "", unit: float = 1, has_labels: bool = True) -> None:
        """Draw the axis at the `bottom`, `left` or `right`, with up to `count` intervals, labelled in `unit`."""
        left, bottom, width, height = self.box
        is_vertical, outward = side != "bottom", 1 if side == "right" else -1
        low, high = self.limits[is_vertical]
        ticks = np.array(MaxNLocator(count, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(low, high))
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        start, length, edge = (bottom, height, left + width * (outward > 0)) if is_vertical else (left, width, bottom)
        along = start + length * (ticks - low) / (high - low)
        rules = [
            np.r_[start, start + length, np.repeat(along, 3)],
            edge + np.r_[0, 0, np.tile([np.nan, 0, outward * TICK_IN], len(ticks))],
        ]
        order = slice(None, None, -1 if is_vertical else 1)
        self._draw_rules(*rules[order])
        labels = [f"{tick / unit + 0:.7g}".replace("-", "−") for tick in ticks] if has_labels else []
        style = {"ha": "left" if outward > 0 else "right", "va": "center_baseline"} if is_vertical else {"va": "top"}
        for position, label in zip(along, labels):
            x, y = [position, edge + 2 * outward * TICK_IN][order]
            write_text(self.figure, x, y, label, **style)
        if title:
            gap = 0.21 + (LETTER_IN * max(map(len, labels), default=0) if is_vertical else 0.12)
            x, y = [start + length / 2, edge + outward * gap][order]
            write_text(self.figure, x, y, title, rotation=90 * is_vertical)

    def _draw_rules(self, x: Floats, y: Floats) -> None:
        self.figure.add_artist(Line2D(x, y, transform=self.figure.dpi_scale_trans, color="black", linewidth=0.7))

    def draw_colour_bar(self, scale: ColourScale, title: str, side: str) -> None:
        left, bottom, width, height = self.box
        values, limits = np.linspace(scale.low, scale.high, 128), (float(scale.low), float(scale.high))
        if side == "right":
            bar = Panel(
                self.figure, Box(left + width + 0.15, bottom + 0.1 * height, 0.13, 0.8 * height), (0, 1), limits
            )
        else:
            bar = Panel(self.figure, Box(left + 0.1 * width, bottom - 0.68, 0.8 * width, 0.12), limits, (0, 1))
        colours = scale.compute_colours(values[::-1, None] if side == "right" else values[None])
        bar.draw_image(colours, np.transpose(bar.limits).ravel().tolist())
        bar.draw_frame()
        bar.draw_axis(side, 6 if side == "right" else 4, title)
