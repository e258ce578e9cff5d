"""One drainage basin's thickness, from its stress, flux, slope and shape."""

import numpy as np
from scipy import ndimage

from icebed.arrays import Floats
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.numerics.stencils import blur_within, build_laplacian, count_facing_sides, solve_sparse
from icebed.physics.flux import centre_balance, compute_potential_flux, compute_routed_flux
from icebed.physics.laws import (
    compute_glacier_stress_pa,
    compute_margin_steepness,
    compute_plastic_thickness,
    compute_plateau_fraction,
    compute_relative_height,
    compute_relief_m,
    compute_scaled_thickness,
)
from icebed.physics.measured import compute_apparent_balance, compute_velocity_correction, fill_by_height
from icebed.physics.working_grid import WorkingGrid
from icebed.settings.calibration import Physics

RIM_UNITS = 2
FULL_WALL_SLOPE = 0.2
"""Ground that rises so steeply from the ice is a valley's wall."""

Fields = dict[str, Floats]
"""Values for the same cells or points, by name."""


def compute_basin_fields(work: WorkingGrid, layers: Fields, settings: Physics) -> Fields:
    """For each ice cell: `thickness` before its taper, the terms behind it, and the optional `layers` without gaps."""
    heights, cells = work.heights[work.ice], work.ice.sum()
    true_slope = work.compute_slope()
    slope = np.hypot(true_slope, settings.least_slope)
    mean_slope = float(np.average(true_slope, weights=work.cover[work.ice]))
    stress_pa = compute_glacier_stress_pa(
        compute_relief_m(heights), compute_plateau_fraction(mean_slope, settings), settings
    )
    fields = {
        "enclosure": _compute_enclosure(work),
        "centrality": _compute_centrality(work),
        "log_slope": np.log(slope),
        "log_flux": np.log(_compute_flux(work, layers, settings)),
        "height": compute_relative_height(heights),
        "convexity": np.maximum(_compute_bulge(work, 1, 3), 0),
        "bulge": _compute_bulge(work, 2, 4),
        "stress_pa": np.full(cells, stress_pa),
    }
    thickness = _blur_cells(compute_scaled_thickness(stress_pa, fields, settings), work, 0.5)
    fields |= {name: fill_by_height(values, heights) for name, values in layers.items() if name != "velocity"}
    steepness = compute_margin_steepness(_compute_open_ground_fraction(work), slope, mean_slope, settings)
    if "velocity" in layers:
        log_factor = compute_velocity_correction(layers["velocity"], slope, fields["enclosure"], thickness, settings)
        fields["velocity"] = np.full(cells, log_factor)
        thickness, steepness = thickness * np.exp(log_factor), steepness * np.exp(log_factor)
    flow, centre = _compute_flow_direction(work, settings), work.grid.get_centres(work.ice).mean(axis=0)
    return fields | {
        "thickness": thickness,
        "steepness": steepness,
        "flow_east": flow[:, 0],
        "flow_north": flow[:, 1],
        "basin_east": np.full(cells, centre[0]),
        "basin_north": np.full(cells, centre[1]),
    }


def _blur_cells(values: Floats, work: WorkingGrid, units: float) -> Floats:
    return blur_within(to_raster(values, work.ice), work.ice, units * work.unit)[work.ice]


def _compute_flow_direction(work: WorkingGrid, settings: Physics) -> Floats:
    """(cells, 2), shorter than one where the surface is too flat to tell."""
    south, east = (part[work.ice] for part in work.compute_gradient(2))
    return np.column_stack([-east, south]) / np.hypot(np.hypot(east, south), settings.least_slope)[:, None]


def _compute_open_ground_fraction(work: WorkingGrid) -> Floats:
    """One where the nearest margin lies on ground that does not rise from the ice, and zero at a valley's wall.

    It is zero too for a glacier that calves, which lies in a fjord, and for one whose edges may be unmarked divides.
    """
    rock = ~work.ice & ~work.open_ground
    distance = ndimage.distance_transform_edt(rock)
    rim = rock & (distance <= RIM_UNITS * work.unit)
    if not work.whole_body or work.water.any() or not rim.any():
        return np.zeros(work.ice.sum())
    outward = np.array(np.gradient(ndimage.gaussian_filter(distance, work.unit / 2)))
    uphill = np.array(np.gradient(work.heights, work.grid.spacing))
    rise = (outward * uphill).sum(axis=0) / np.maximum(np.hypot(*outward), 1e-6)
    wall = fill_nearest(np.where(rim, blur_within(rise, rim, RIM_UNITS * work.unit), np.nan))[work.ice]
    return 1 - _blur_cells((wall / FULL_WALL_SLOPE).clip(0, 1), work, RIM_UNITS)


def _compute_enclosure(work: WorkingGrid) -> Floats:
    """The fraction of the surroundings that is ice."""
    return ndimage.gaussian_filter(np.where(work.open_ground, 1, work.cover), 2 * work.unit)[work.ice]


def _compute_bulge(work: WorkingGrid, near: float, wide: float) -> Floats:
    """The surface blurred by `near` H above that blurred by `wide` H: towards 1 on knolls, and −1 in hollows."""
    fine, coarse = (ndimage.gaussian_filter(work.heights, units * work.unit)[work.ice] for units in (near, wide))
    return np.tanh((fine - coarse) / work.unit_m)


def _compute_centrality(work: WorkingGrid) -> Floats:
    """√φ, where −∇²φ = 1 and φ is zero at rock, with a mean square of one."""
    at_rock = count_facing_sides(work.ice, ~work.ice & ~work.open_ground)
    depth = solve_sparse(build_laplacian(work.ice, at_rock + 1e-5), np.ones(work.ice.sum()))
    return np.sqrt(depth / depth.mean())


def _compute_flux(work: WorkingGrid, layers: Fields, settings: Physics) -> Floats:
    """Per unit width: part routed down the surface, and the rest spread smoothly."""
    ice, spacing = work.ice, work.grid.spacing
    balance = centre_balance(compute_apparent_balance(work.heights[ice], layers, settings), ice)
    routed = compute_routed_flux(balance, blur_within(work.heights, ice, 2 * work.unit)[ice], ice, spacing)
    flux = settings.routed_share * routed + (1 - settings.routed_share) * compute_potential_flux(balance, ice, spacing)
    flux = _blur_cells(flux, work, 2)
    return flux + settings.least_flux * flux.mean() + 1e-6


def compute_dome_thickness(work: WorkingGrid, settings: Physics) -> Floats:
    """How far the surface bulges above a membrane stretched over the margin, but no more than ice can hold up."""
    ice = work.ice
    bulge = solve_sparse(build_laplacian(ice, count_facing_sides(ice, ~ice)), -ndimage.laplace(work.heights)[ice])
    return np.minimum(bulge, compute_plastic_thickness(work.compute_slope(), 1000 * settings.dome_stress_kpa))
