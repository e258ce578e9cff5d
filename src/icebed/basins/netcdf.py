"""NetCDF files that are written by window, under the names that IGM and PISM read."""

from pathlib import Path
from typing import Any

import numpy as np
from netCDF4 import Dataset
from pyproj import CRS

from icebed import __version__
from icebed.arrays import Floats
from icebed.basins.glaciers import Window
from icebed.basins.tiles import Ground
from icebed.output.dataset import build_axes, build_grid_mapping
from icebed.records.grid import Grid

CHUNK = 256
METRES = {
    "topg": ("Bed elevation", "bedrock_altitude"),
    "thk": ("Ice thickness, as the mean over the whole cell", "land_ice_thickness"),
    "usurf": ("Surface elevation", "surface_altitude"),
    "thk_error": ("One standard deviation of the thickness and of the bed", "land_ice_thickness standard_error"),
    "thk_p05": ("5th percentile of the ice thickness", None),
    "thk_p95": ("95th percentile of the ice thickness", None),
    "water_level": ("Elevation of the sea's surface", None),
    "thkobs": ("Ice thickness measured by radar", None),
}
FLAGS = {
    "icemask": ("Whether the cell holds ice", ["ice_free", "ice"]),
    "sea": ("Whether the cell is open sea", ["land_or_ice", "sea"]),
    "ground": ("What is known of the cell", [kind.name.lower() for kind in Ground]),
}


class GridFile:
    """Rows are given and taken north first, and stored south first, as flow models want them."""

    def __init__(self, path: Path, grid: Grid, title: str, credit: str, draws: int = 0) -> None:
        self.file, self.rows = Dataset(path, "w"), grid.shape[0]
        about = {"Conventions": "CF-1.8", "title": title, "history": f"Made by icebed {__version__}"}
        crs = CRS(grid.crs)
        about |= {"proj": f"EPSG:{code}" if (code := crs.to_epsg()) else grid.crs} | (
            {"references": credit} if credit else {}
        )
        self.file.setncatts(about)
        for name, (_, values, attributes) in build_axes(grid).items():
            self._add_coordinate(name, np.sort(values), attributes)
        if draws:
            self._add_coordinate(
                "draw", np.arange(draws, dtype=np.int32), {"standard_name": "realization", "units": "1"}
            )
        self.file.createVariable("mapping", "i4").setncatts(build_grid_mapping(grid))
        self.file["mapping"].assignValue(0)

    def _add_coordinate(self, name: str, values: Any, attributes: dict[str, str]) -> None:
        self.file.createDimension(name, len(values))
        self.file.createVariable(name, values.dtype, name).setncatts(attributes)
        self.file[name][:] = values

    def add_variable(self, name: str) -> None:
        dimensions = [each for each in ("draw", "y", "x") if each in self.file.dimensions]
        chunks = [1 if each == "draw" else min(CHUNK, len(self.file.dimensions[each])) for each in dimensions]
        kind, fill = ("i1", None) if name in FLAGS else ("f4", np.nan)
        variable = self.file.createVariable(
            name, kind, dimensions, compression="zlib", complevel=1, chunksizes=chunks, fill_value=fill
        )
        variable.set_auto_mask(False)
        variable.set_var_chunk_cache(size=2**22)
        if name in FLAGS:
            variable.long_name, meanings = FLAGS[name]
            variable.flag_values, variable.flag_meanings = np.arange(len(meanings), dtype="i1"), " ".join(meanings)
        else:
            (variable.long_name, standard_name), variable.units = METRES[name], "m"
            variable.setncatts({"standard_name": standard_name} if standard_name else {})
        variable.grid_mapping = "mapping"

    def write(self, name: str, tile: Window, values: Floats, *draw: int) -> None:
        if not np.isnan(values).all():
            self.file[name][*draw, self.rows - tile[0].stop : self.rows - tile[0].start, tile[1]] = values[::-1]

    def read(self, name: str, window: Window, stride: int) -> Floats:
        """Every so many cells, from the window's north-western one."""
        rows, columns = window
        strips = range(rows.start, rows.stop, stride * CHUNK)
        stored = (slice(self.rows - min(top + stride * CHUNK, rows.stop), self.rows - top) for top in strips)
        return np.vstack([self.file[name][strip, columns][::-stride, ::stride].copy() for strip in stored])

    def close(self) -> None:
        self.file.close()
