"""A north-up grid of square cells in a metric CRS."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from icebed.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Grid:
    """Points are rows of (easting, northing) in metres."""

    crs: str
    west: float
    north: float
    spacing: float
    shape: tuple[int, int]

    @classmethod
    def from_bounds(
        cls, crs: str, bounds: tuple[float, ...], spacing: float, margin: float, origin: tuple[float, float] = (0, 0)
    ) -> "Grid":
        """The smallest grid with a cell corner at `origin` that holds the bounds and a margin."""
        low = np.floor((np.array(bounds[:2]) - margin - origin) / spacing)
        high = np.ceil((np.array(bounds[2:]) + margin - origin) / spacing)
        columns, rows = (high - low).astype(int).tolist()
        west, north = origin[0] + low[0] * spacing, origin[1] + high[1] * spacing
        return cls(crs, float(west), float(north), float(spacing), (rows, columns))

    @property
    def transform(self) -> Any:
        from affine import Affine

        return Affine(self.spacing, 0, self.west, 0, -self.spacing, self.north)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        rows, columns = self.shape
        return self.west, self.north - rows * self.spacing, self.west + columns * self.spacing, self.north

    def to_points(self, rows: Indices | Floats, columns: Indices | Floats) -> Floats:
        return np.stack([self.west + (columns + 0.5) * self.spacing, self.north - (rows + 0.5) * self.spacing], -1)

    def get_centres(self, mask: Mask) -> Floats:
        return self.to_points(*np.nonzero(mask))

    def to_position(self, points: Floats) -> Floats:
        """Fractional (rows, columns), whole at cell centres."""
        return np.stack([self.north - points[..., 1], points[..., 0] - self.west]) / self.spacing - 0.5

    def find_cells(self, points: Floats) -> tuple[Indices, Indices]:
        """Row and column of the cell under each point, or of the nearest cell at the edge."""
        rows, columns = np.floor(self.to_position(points) + 0.5).astype(int)
        return rows.clip(0, self.shape[0] - 1), columns.clip(0, self.shape[1] - 1)

    def sample(self, values: Floats, points: Floats, clamp: bool = False) -> Floats:
        """Bilinear values at the points; NaN beside a NaN. Beyond the grid, NaN or, with `clamp`, the edge's."""
        from scipy.ndimage import map_coordinates

        mode = "nearest" if clamp else "constant"
        return map_coordinates(values, self.to_position(points), float, order=1, mode=mode, cval=np.nan)

    def rasterize(self, shape: Any) -> Mask:
        """The cells whose centres lie in shapely polygons."""
        import shapely
        from rasterio.features import geometry_mask

        parts = shapely.get_parts(shapely.get_parts(shape))
        # Lists of coordinates, which rasterio would otherwise ask shapely for one by one.
        polygons = [
            {"type": "Polygon", "coordinates": [shapely.get_coordinates(ring).tolist() for ring in rings]}
            for rings in map(shapely.get_rings, parts[shapely.area(parts) > 0])
        ]
        if not polygons:
            return np.zeros(self.shape, bool)
        return geometry_mask(polygons, self.shape, self.transform, invert=True)

    def compute_cover(self, shape: Any, subcells: int) -> Floats:
        """The fraction of each cell that lies in a shapely geometry, counted on so many sub-cells a side."""
        rows, columns = self.shape
        fine = replace(self, spacing=self.spacing / subcells, shape=(rows * subcells, columns * subcells))
        by_row = fine.rasterize(shape).reshape(rows, subcells, -1).sum(axis=1, dtype=np.float32)
        return np.sum([by_row[:, start::subcells] for start in range(subcells)], axis=0) / np.float32(subcells**2)

    def decimate(self, stride: int) -> "Grid":
        """The grid of `raster[::stride, ::stride]`."""
        shift, (rows, columns) = (stride - 1) * self.spacing / 2, self.shape
        shape = (-(-rows // stride), -(-columns // stride))
        return Grid(self.crs, self.west - shift, self.north + shift, self.spacing * stride, shape)

    def pad_cells(self, cells: int) -> "Grid":
        """The grid of `np.pad(raster, cells)`."""
        shift, (rows, columns) = cells * self.spacing, self.shape
        shape = (rows + 2 * cells, columns + 2 * cells)
        return replace(self, west=self.west - shift, north=self.north + shift, shape=shape)

    def crop(self, mask: Mask, pad: int) -> tuple["Grid", tuple[slice, slice]]:
        """The part of the grid that holds the mask and `pad` more cells, and the slices that cut it out."""
        spans = [np.flatnonzero(mask.any(axis=other)) for other in (1, 0)]
        rows, columns = (
            slice(max(int(s[0]) - pad, 0), min(int(s[-1]) + pad + 1, n)) for s, n in zip(spans, self.shape)
        )
        return self.slice_window(rows, columns)

    def crop_to_bounds(self, bounds: tuple[float, ...]) -> tuple["Grid", tuple[slice, slice]]:
        """The same for the cells that reach into a box."""
        rows, columns = self.find_cells(np.array(bounds).reshape(2, 2))
        return self.slice_window(slice(int(rows[1]), int(rows[0]) + 1), slice(int(columns[0]), int(columns[1]) + 1))

    def slice_window(self, rows: slice, columns: slice) -> tuple["Grid", tuple[slice, slice]]:
        west, north = self.west + columns.start * self.spacing, self.north - rows.start * self.spacing
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        return replace(self, west=west, north=north, shape=shape), (rows, columns)
