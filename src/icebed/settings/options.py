"""The groups of settings that users choose. Most extend a group of the calibration."""

from typing import Annotated

from pydantic import Field

from icebed.settings.base import Count, Fraction, Layers, NonNegative, Positive, Strict
from icebed.settings.calibration import (
    ErrorsCalibration,
    GeometryCalibration,
    InputsCalibration,
    LakesCalibration,
    PlanningCalibration,
    RegionCalibration,
    StudiesCalibration,
    TrainingCalibration,
)


class Inputs(InputsCalibration):
    spacing_m: Positive | None = None
    """Cell size of the maps. Empty: the DEM's, within `inputs.finest_spacing_m` and `inputs.least_cells`."""
    void_share: Fraction = 0.2
    """A DEM that lacks more than this fraction of the ice is refused."""
    radar_margin_m: NonNegative = 0
    """Radar further than this outside the outline is left out."""
    thickest_m: Positive = 2000
    """A greater measured thickness is a missing-value code or a wrong unit."""
    keep_gross_points: bool = False
    """Use radar points that look like codes for "no pick", or that their neighbours contradict."""
    max_cells: Count = 100_000_000
    """Limit on the cells of one glacier's grid."""
    max_vertices: Count = 2_000_000
    """Limit on the vertices of one outline."""
    max_points: Count = 5_000_000
    """Limit on the rows of one radar file."""
    copernicus_url: str = "https://copernicus-dem-30m.s3.amazonaws.com"
    """Where Copernicus GLO-30 is fetched for an empty `dem` cell. Each of these may be a mirror or a directory."""
    rgi6_url: str = "https://cluster.klima.uni-bremen.de/~oggm/rgi/www.glims.org/RGI/rgi60_files"
    """Where rgi60.zip is."""
    rgi7_url: str = "https://daacdata.apps.nsidc.org/pub/DATASETS/nsidc0770_rgi_v7/global_files"
    """Where RGI2000-v7.0-G-global.zip is, and that with -C-."""
    consensus_url: str = "https://cluster.klima.uni-bremen.de/~fmaussion/icevol/composite"
    """Where the consensus's directories are, such as RGI60-11."""
    millan_url: str = "https://cluster.klima.uni-bremen.de/~oggm/velocities/millan22"
    """Where the indexes of Millan's thickness and velocity are."""
    itslive_url: str = "https://its-live-data.s3.amazonaws.com/velocity_mosaic"
    """Where ITS_LIVE's directory v2 is."""
    hugonnet_url: str = "https://cluster.klima.uni-bremen.de/~oggm/geodetic_ref_mb_maps"
    """Where the index of Hugonnet's dh/dt is."""
    glathida_url: str = "https://cluster.klima.uni-bremen.de/~oggm/glathida/glathida-main/data"
    """Where GlaThiDa's Parquet files are."""


class Geometry(GeometryCalibration):
    cross_sections: Count = 10
    """Sections across the glacier."""
    surveyed_sections: Count = 5
    """How many of the cross sections are laid where radar covers the glacier best."""
    long_sections: Count = 2
    """The centreline, then the longest branches."""
    sidewall_m: Positive = 300
    """Ice-free terrain at each end of a cross section."""
    forefield_m: Positive = 400
    """Ice-free terrain below the snout."""


class Training(TrainingCalibration):
    layers: Layers = "8T-1T"
    """Size and transfer function of each layer: T tanh, S logistic, L linear."""
    runs: Count = 25
    """Runs of each model."""
    folds: Annotated[int, Field(ge=3)] = 10
    """Folds of each run. In each fit one tests, the next stops the training, and the others train."""


class Transfer(Strict):
    from_sheet: bool = False
    """Let the sheet's surveyed glaciers correct unsurveyed ones within 300 km, and save that as networks.json."""
    networks: str | None = None
    """A networks.json from `transfer.from_sheet`, to correct unsurveyed glaciers with."""


class Studies(StudiesCalibration):
    layers: list[Layers] = Field(default=["2T-1T", "4T-1T", "8T-1T", "12T-1T", "8T-1L", "8S-1L", "8S-1S", "8T-4T-1T"])
    """Networks that the growing study tries, after the linear one."""


class Errors(ErrorsCalibration):
    velocity_share: NonNegative = 0.02
    """Error of the radar's wave speed, which all its points share."""
    area_share: NonNegative = 0.05
    """Error of the outline's area."""


class Lakes(LakesCalibration):
    least_area_m2: Positive = 1e4
    """A smaller hollow is no lake."""
    least_depth_m: Positive = 2
    """A shallower hollow is no lake."""


class Planning(PlanningCalibration):
    profiles: Count = 3
    """Radar profiles to suggest."""
    steepest_degrees: Annotated[float, Field(gt=0, lt=90)] = 22
    """Profiles keep off steeper ice."""
    longest_m: Positive = 3000
    """No profile is longer."""
    total_length_m: Positive | None = None
    """The suggested profiles together are no longer."""
    max_elevation_m: Positive | None = None
    """Suggested profiles stay below this elevation."""


class Region(RegionCalibration):
    catchments: str | None = None
    """A vector file of catchment polygons, to total the ice by."""
    catchment_name: str | None = None
    """The attribute that names them. Empty: a column `name`, else their numbers."""
    spacing_m: Positive | None = None
    """Cell size of the mosaic or the tiles. Empty: 30 m for tiles, and else the maps' own, up to 200 million cells."""


class Basins(Strict):
    spacing_m: Positive | None = None
    """Cell size of basin.nc. Empty: the maps' usual one, or as coarse as keeps it to 200 million cells."""
    margin_m: NonNegative = 1000
    """Terrain that basin.nc holds beyond the ice."""
    draws: Annotated[int, Field(ge=0, le=1000)] = 0
    """Plausible beds to draw for each basin, as drawn_beds.nc."""
