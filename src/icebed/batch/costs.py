"""What a glacier will cost in time and memory, told from its inputs' size before any work is done."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from icebed.exceptions import InputError
from icebed.inputs.sheet import Glacier
from icebed.settings import Settings
from icebed.settings.options import Training

MAX_FILES_OPENED = 1000
"""Past this many outline files, a glacier is taken to be typical. A job that then runs short is retried with more."""
TYPICAL_KM2 = 2.0
USUAL_EPOCHS, OVERHEAD_EPOCHS = 100, 8
"""Of a fit from a random start; and what the first fits and the scoring add to one that starts from those."""
SECONDS_PER_ROW_AND_EPOCH, SECONDS_PER_CELL = 6e-8, 3e-6
MAPPING_SECONDS, PRODUCTS_SECONDS, REPORT_SECONDS = 0.2, 0.2, 2
SECONDS_PER_RADAR_BYTE = 1e-6
BYTES_PER_CELL = 70
BYTES_PER_RADAR_BYTE = 25


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Beyond what Python and the libraries take."""


def estimate_costs(glaciers: list[Glacier], settings: Settings, roughly: bool) -> dict[str, Cost]:
    """Each glacier's cost on one core. `roughly` opens no file."""
    by_file: dict[str, list[Glacier]] = {}
    for glacier in glaciers:
        by_file.setdefault(glacier.outline, []).append(glacier)
    costs: dict[str, Cost] = {}
    sharing = Counter(glacier.dates[-1].gpr for glacier in glaciers)
    for i, (path, group) in enumerate(sorted(by_file.items(), key=lambda item: -len(item[1]))):
        sizes = {} if roughly or i >= MAX_FILES_OPENED else _read_areas(Path(path), group)
        for glacier in group:
            area_km2, box_km2 = sizes.get(glacier.name, (TYPICAL_KM2, 3 * TYPICAL_KM2))
            costs[glacier.directory] = _estimate_cost(
                glacier, area_km2, box_km2, sharing[glacier.dates[-1].gpr], settings
            )
    return costs


def _read_areas(path: Path, glaciers: list[Glacier]) -> dict[str, tuple[float, float]]:
    """The area of each outline, and of its bounding box, in km². What cannot be read fails later, and quickly."""
    import numpy as np
    import shapely

    from icebed.inputs.inventory import read_inventory, select_rows
    from icebed.inputs.vectors import project_geometry

    try:
        inventory = read_inventory(path)
    except InputError:
        return {}
    outlines = {}
    for glacier in glaciers:
        with suppress(InputError):
            outlines[glacier.name] = shapely.GeometryCollection(list(inventory.rows.shapes[select_rows(glacier)]))
    shapes = project_geometry(np.array(list(outlines.values()), object), inventory.features.crs, "EPSG:6933")
    areas, boxes = ((shapely.area(each) / 1e6).tolist() for each in (shapes, shapely.envelope(shapes)))
    return {name: (area, box) for name, area, box in zip(outlines, areas, boxes) if box < 1e5}


def estimate_training_seconds(settings: Training) -> float:
    """For all the fits of one model."""
    epochs = (
        settings.warm_epochs + OVERHEAD_EPOCHS if settings.warm_epochs else min(settings.solver.epochs, USUAL_EPOCHS)
    )
    return settings.runs * settings.folds * settings.max_rows * epochs * SECONDS_PER_ROW_AND_EPOCH


def _estimate_cost(glacier: Glacier, area_km2: float, box_km2: float, sharing_radar: int, settings: Settings) -> Cost:
    """A radar file's time is split among the glaciers that share it, since a batch reads it once for all of them."""
    glacier = glacier.dates[-1]
    # The DEM is not opened: memory is asked for the finest grid that it could give, and time for a usual one.
    finest = settings.inputs.spacing_m or settings.inputs.finest_spacing_m
    side_m = 1000 * box_km2**0.5 + 2 * max(settings.geometry.forefield_m, settings.geometry.sidewall_m)
    radar = Path(glacier.gpr).stat().st_size if glacier.gpr and Path(glacier.gpr).is_file() else 0
    fitting = estimate_training_seconds(settings.training)
    mapping = MAPPING_SECONDS + area_km2 * 1e6 / (settings.inputs.spacing_m or 30) ** 2 * SECONDS_PER_CELL
    mapping += REPORT_SECONDS if settings.report else PRODUCTS_SECONDS * settings.products
    cells = min((side_m / finest) ** 2, settings.inputs.max_cells)
    return Cost(
        round((fitting + mapping) * (2 if glacier.gpr else 1) + radar * SECONDS_PER_RADAR_BYTE / sharing_radar, 2),
        round((cells * BYTES_PER_CELL + radar * BYTES_PER_RADAR_BYTE) / 1e6),
    )
