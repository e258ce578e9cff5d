"""The paper's predictors, and a bed extrapolated from the sidewalls and the forefield."""

import numpy as np

from icebed.arrays import Floats, Indices, Mask
from icebed.geometry.rim import Rim, read_rim
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.physics.edges import Body
from icebed.physics.laws import (
    compute_basal_stress_pa,
    compute_plastic_thickness,
    compute_relief_m,
    compute_typical_thickness_m,
)
from icebed.physics.working_grid import build_working_grid
from icebed.records.layout import Layout
from icebed.records.site import Site
from icebed.records.training_set import TrainingSet, make_generator
from icebed.records.values import PreparedGlacier
from icebed.settings import Settings
from icebed.settings.calibration import Valley

V_OVER_SMOOTH = np.sqrt(2)
"""Midway between two walls, the true distance to them over the smooth one."""


def compute_trough_depth(walls_m: Floats, floor_m: Floats) -> Floats:
    """h = F tanh(W / F): the depth W of the continued walls near the margin, rounding off to the floor's depth F."""
    return floor_m * np.tanh(walls_m / floor_m)


def compute_wall_slopes(rim: Rim, settings: Valley) -> Floats:
    """Metres of ice for each metre inward from each piece of the margin.

    A sidewall runs on at its own slope. So does a forefield, beneath ice that rises from it. Other ground that falls
    away is the far side of a ridge, and says nothing.
    """
    sidewall, forefield = rim.ground_slope > 0, (rim.ground_slope <= 0) & (rim.ice_slope > 0)
    continued = [rim.ground_slope, rim.ground_slope + rim.ice_slope]
    slopes = np.select([sidewall, forefield], continued, settings.missing_wall_slope)
    return slopes.clip(settings.least_wall_slope, settings.greatest_wall_slope)


class SectionTerrain:
    """The predictors and the extrapolated bed depend on a point's place alone, so sections agree where they cross."""

    def __init__(self, site: Site, settings: Settings) -> None:
        valley, physics = settings.targets.valley, settings.targets.physics
        self.site, self.surface = site, fill_nearest(site.surface)
        self.rim = read_rim(site, settings.geometry)
        self.wall_slopes = compute_wall_slopes(self.rim, valley)
        alone = Body(shape=site.outline, area_m2=site.outline.area, whole=True)
        work = build_working_grid(
            site, site.outline, alone, compute_typical_thickness_m(site.outline.area, physics), physics
        )
        self.slope_grid, self.slopes = (
            work.grid,
            fill_nearest(to_raster(np.hypot(work.compute_slope(), physics.least_slope), work.ice)),
        )
        self.stress_pa = (
            compute_basal_stress_pa(compute_relief_m(site.surface[site.ice]), physics) / physics.shape_factor
        )

    def read(self, points: Floats, on_ice: Mask) -> tuple[Floats, Floats]:
        """Columns EC, SC, EL and SL, and the bed. On ice-free ground EC and the bed are the surface."""
        surface = self.site.grid.sample(self.surface, points, clamp=True)
        slope = self.slope_grid.sample(self.slopes, points, clamp=True)
        distance, wall_slope = self.rim.compute_weighted_distance(points, self.wall_slopes)
        walls_m = V_OVER_SMOOTH * distance * wall_slope * on_ice
        depth = compute_trough_depth(walls_m, compute_plastic_thickness(slope, self.stress_pa))
        return np.column_stack([surface - walls_m, wall_slope, surface, slope]), surface - depth


def make_targets(
    site: Site, layout: Layout, settings: Settings, _folds: int = 0
) -> tuple[PreparedGlacier, dict[str, TrainingSet]]:
    """ABT's rows are the sections' points, ice-free ones included. AAT's add a few radar points."""
    terrain = SectionTerrain(site, settings)
    points = np.vstack([section.points for section in layout.sections])
    on_ice = np.concatenate([section.on_ice for section in layout.sections])
    predictors, bed = terrain.read(points, on_ice)

    def build_training_set(model: str, picked: Indices) -> TrainingSet:
        radar = site.radar[picked]
        at_radar = np.ones(len(radar), bool)
        rows = np.vstack([predictors, terrain.read(radar.points, at_radar)[0]])
        surface = rows[:, 2]
        return TrainingSet(
            model=model,
            points=np.vstack([points, radar.points]),
            predictors=rows,
            targets=np.r_[bed, surface[len(bed) :] - radar.thickness],
            offset=surface,
            gain=np.full(len(rows), -1.0),
            on_ice=np.r_[on_ice, at_radar],
            radar_weights=np.ones(len(radar)),
            radar_expected=None,
            radar_trust=1,
            radar_folds=None,
            radar_used=np.isin(np.arange(len(site.radar)), picked),
        )

    found = {"abt": build_training_set("abt", np.empty(0, int))}
    if len(site.radar):
        found["aat"] = build_training_set("aat", pick_radar(site, layout, settings))
    return PreparedGlacier(method="haq2021", site=site, layout=layout), found


def pick_radar(site: Site, layout: Layout, settings: Settings) -> Indices:
    """A few random points from each surveyed section, or as many from anywhere if no section is covered."""
    random, each = make_generator(settings.seed, "aat"), settings.targets.valley.radar_per_section
    owner = layout.assign_radar(site.radar.points, settings.geometry.radar_distance_m)
    if (owner < 0).all():
        return np.sort(random.permutation(len(owner))[: each * settings.geometry.surveyed_sections])
    groups = (np.flatnonzero(owner == section) for section in np.unique(owner[owner >= 0]))
    return np.sort(np.concatenate([random.permutation(group)[:each] for group in groups]))
