"""A valley glacier made by code, with a known bed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from pyproj import Transformer

from icebed.arrays import Floats
from icebed.files import write_atomically
from icebed.output.formats import encode_csv, encode_geopackage, encode_raster
from icebed.records.grid import Grid

CRS = "EPSG:32643"
SNOUT = np.array([600_000.0, 3_570_000.0])


@dataclass(frozen=True)
class ValleyGlacier:
    """It flows south down a winding valley, whose parabolic floor joins straight walls at the margin."""

    length: float = 4000
    half_width: float = 400
    depth: float = 110
    slope: float = 0.14
    wall_slope: float = 0.55
    bend: float = 200
    hollow: float = 25
    """Extra depth of a basin in the middle."""

    def compute_axis(self, up: Floats) -> Floats:
        return self.bend * np.sin(2 * np.pi * up / (1.3 * self.length))

    def compute_width(self, up: Floats) -> Floats:
        """Half the width, `up` metres north of the snout."""
        along = np.clip(up / self.length, 0, 1)
        return self.half_width * np.sqrt(1 - (2 * along - 1) ** 4) * (0.75 + 0.4 * along)

    def compute_thickness(self, points: Floats) -> Floats:
        east, up = np.moveaxis(points - SNOUT, -1, 0)
        width = self.compute_width(up)
        centre = self.depth * width / self.half_width + self.hollow * np.exp(-((up / self.length - 0.5) ** 2) / 0.015)
        return centre * np.maximum(1 - ((east - self.compute_axis(up)) / np.maximum(width, 1e-6)) ** 2, 0) * (width > 0)

    def compute_surface(self, points: Floats) -> Floats:
        east, up = np.moveaxis(points - SNOUT, -1, 0)
        along = np.clip(up / self.length, 0, 1)
        profile = self.slope * (up + self.length * (0.08 * np.sin(2 * np.pi * along) + 0.15 * along**4))
        outside = np.maximum(np.abs(east - self.compute_axis(up)) - self.compute_width(up), 0)
        return 4200 + profile + 0.4 * np.maximum(up - self.length, 0) + self.wall_slope * 900 * np.tanh(outside / 900)

    def build_outline(self) -> shapely.Polygon:
        up = self.length * (1 - np.cos(np.linspace(0, np.pi, 150))) / 2
        sides = [np.column_stack([self.compute_axis(up) + sign * self.compute_width(up), up]) for sign in (1, -1)]
        return shapely.Polygon(np.vstack([sides[0], sides[1][-2:0:-1]]) + SNOUT)

    def build_grid(self, spacing: float = 20, margin: float = 1600) -> Grid:
        return Grid.from_bounds(CRS, self.build_outline().bounds, spacing, margin)

    def compute_volume_km3(self) -> float:
        grid = self.build_grid(5, 0)
        return float(self.compute_thickness(grid.get_centres(np.ones(grid.shape, bool))).sum()) * 25 / 1e9

    def sample_radar(self, noise_m: float = 3) -> tuple[Floats, Floats]:
        """Points and thickness on five profiles, which stop short of the walls as real ones do."""
        profiles = []
        for up in self.length * np.array([[0.15], [0.3], [0.45], [0.6], [0.75]]):
            reach = 0.85 * self.compute_width(up).item()
            east = self.compute_axis(up) + np.arange(-reach, reach, 10)
            profiles.append(np.column_stack([east, np.full(len(east), up)]) + SNOUT)
        points = np.vstack(profiles)
        return points, np.maximum(
            self.compute_thickness(points) + np.random.default_rng(1).normal(0, noise_m, len(points)), 0
        )

    def encode_files(self, spacing: float = 20) -> dict[str, bytes]:
        """dem.tif, outline.gpkg and radar.csv, and the answer as true_thickness.tif."""
        grid = self.build_grid(spacing)
        cells = grid.to_points(*np.indices(grid.shape))
        points, thickness = self.sample_radar()
        lon, lat = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform(*points.T)
        radar = {
            "lon": lon,
            "lat": lat,
            "thickness (m)": thickness.round(1),
            "surface": self.compute_surface(points).round(1),
        }
        return {
            "dem.tif": encode_raster(grid, self.compute_surface(cells), "Surface elevation", None),
            "outline.gpkg": encode_geopackage("outline", CRS, [self.build_outline()], "Polygon", {"name": ["demo"]}),
            "radar.csv": encode_csv(radar),
            "true_thickness.tif": encode_raster(grid, self.compute_thickness(cells), "True ice thickness", None),
        }

    def write_files(self, directory: Path, spacing: float = 20) -> None:
        for name, content in self.encode_files(spacing).items():
            with write_atomically(directory / name) as temporary:
                temporary.write_bytes(content)
