"""The physical constants and formulas, each with its units and source."""

from collections.abc import Mapping

import numpy as np

from icebed.arrays import Floats
from icebed.settings.calibration import Physics

ICE_DENSITY = 900
WATER_DENSITY = 1000
SEA_WATER_DENSITY = 1028
"""In kg m⁻³."""
OCEAN_KM2 = 362.5e6
GRAVITY = 9.81
YEAR_S = 365.25 * 86400
REFERENCE_STRESS_PA, REFERENCE_FLUX_M2, REFERENCE_SLOPE = 1e5, 3e4, 0.25
AREA_POWER = 0.375
"""Mean thickness grows with this power of a glacier's area (Bahr and others, 1997)."""
BULK_PERCENTILES = (2, 98)
RANGE_OVER_BULK = 1.25
"""The median on real glaciers."""
PLATEAU_SHARPNESS = 8
MIDDLE_HEIGHT = 0.5


def compute_typical_thickness_m(area_m2: float, settings: Physics) -> float:
    """H = c A^⅜, with A in km²: volume–area scaling."""
    return settings.unit_m * (area_m2 / 1e6) ** AREA_POWER


def compute_relief_m(heights: Floats) -> float:
    """A glacier's range of heights, told from the bulk of its cells, so that no stray cell or sliver moves it."""
    return RANGE_OVER_BULK * float(np.ptp(np.percentile(heights, BULK_PERCENTILES)))


def compute_relative_height(heights: Floats) -> Floats:
    """From 0 at the bottom of that range to 1 at its top."""
    middle = np.percentile(heights, BULK_PERCENTILES).mean()
    return (MIDDLE_HEIGHT + (heights - middle) / max(compute_relief_m(heights), 1e-3)).clip(0, 1)


def compute_basal_stress_pa(relief_m: float, settings: Physics) -> float:
    """τ = 0.5 + 159.8 ΔH − 43.5 ΔH² kPa, for a range of heights ΔH up to 1.6 km (Haeberli and Hoelzle, 1995)."""
    km = relief_m / 1000
    return 1000 * float(np.clip(0.5 + 159.8 * km - 43.5 * km**2 if km < 1.6 else np.inf, *settings.stress_kpa))


def compute_plateau_fraction(mean_slope: float, settings: Physics) -> float:
    """g = 1 / (1 + (s̄ / s₁)⁸): one for a glacier much gentler than s₁, and zero for one much steeper."""
    return 1 / (1 + (mean_slope / settings.plateau_slope) ** PLATEAU_SHARPNESS)


def compute_glacier_stress_pa(relief_m: float, plateau: float, settings: Physics) -> float:
    """τ = τ(ΔH)^(1−g) τ_max^g. A plateau spans few heights because it is flat, and not because it is thin."""
    return compute_basal_stress_pa(relief_m, settings) ** (1 - plateau) * (1000 * settings.stress_kpa[1]) ** plateau


def compute_plastic_thickness(slope: Floats, stress_pa: float) -> Floats:
    """h = τ / (ρ g s) in metres, at which ice on the slope s just yields (Nye, 1952)."""
    return stress_pa / (ICE_DENSITY * GRAVITY * np.maximum(slope, 1e-6))


def compute_flow_thickness(speed: Floats, slope: Floats, settings: Physics) -> Floats:
    """h = (2u / (A (f ρ g s)³))^¼ in metres, at which Glen's law gives the surface speed u, here in metres a year."""
    stress_per_m = settings.shape_factor * ICE_DENSITY * GRAVITY * slope
    return (2 * speed / YEAR_S / (settings.rate_factor * stress_per_m**3)) ** 0.25


def compute_scaled_thickness(stress_pa: float, terms: Mapping[str, Floats], settings: Physics) -> Floats:
    """h = h₀ (τ/τ₀)^a (q/q₀)^b (s/s₀)^−c T^d exp(−e κ) in metres. This form is icebed's own."""
    return (
        settings.scale_m
        * (stress_pa / REFERENCE_STRESS_PA) ** settings.stress_power
        * (np.exp(terms["log_flux"]) / REFERENCE_FLUX_M2) ** settings.flux_power
        * (np.exp(terms["log_slope"]) / REFERENCE_SLOPE) ** -settings.slope_power
        * terms["enclosure"] ** settings.enclosure_power
        * np.exp(-settings.convexity * terms["convexity"])
    )


def compute_margin_steepness(open_ground: Floats, slope: Floats, mean_slope: float, settings: Physics) -> Floats:
    """k, the metres of ice for each metre from the margin.

    Most ice lies in a trough, whatever its DEM shows of the walls. But an ice cap, which is half as steep as a plateau,
    ends on open ground, and there its bed falls inward little more steeply than its surface rises.
    """
    steepest, fraction = settings.margin_steepness, open_ground * compute_plateau_fraction(2 * mean_slope, settings)
    return np.minimum(settings.cap_steepness * slope, steepest) ** fraction * steepest ** (1 - fraction)


def compute_margin_taper(distance_m: Floats, thickness_m: Floats, steepness: Floats) -> Floats:
    """Return the fraction of thickness h that ice has at distance d from rock: a smooth minimum of k d / h and 1."""
    ratio = steepness * distance_m / thickness_m
    return ratio / np.cbrt(1 + ratio**3)


def compute_flotation_thickness(freeboard_m: Floats, water_density: float) -> Floats:
    """h = z ρ_w / (ρ_w − ρ) in metres, at which ice that stands z above the water would float."""
    return np.maximum(freeboard_m, 0) * water_density / (water_density - ICE_DENSITY)


def compute_thickness_above_flotation(thickness_m: Floats, bed_above_sea_m: Floats) -> Floats:
    """The part of the thickness whose melt would raise the sea. The rest only replaces sea water."""
    return np.maximum(thickness_m + np.minimum(bed_above_sea_m, 0) * SEA_WATER_DENSITY / ICE_DENSITY, 0)


def compute_sea_level_mm(ice_km3: float) -> float:
    """The rise from so much ice, as fresh water spread over the ocean."""
    return ice_km3 * ICE_DENSITY / WATER_DENSITY / OCEAN_KM2 * 1e6


def compute_volume_km3(thickness_m: float, area_km2: float) -> float:
    return thickness_m * area_km2 / 1000
