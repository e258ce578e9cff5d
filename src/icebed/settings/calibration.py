"""The fitted constants and solver internals. A config can override each, under the same keys as the options."""

from typing import Annotated, Literal

from pydantic import Field

from icebed.settings.base import Count, Fraction, NonNegative, Positive, Strict

CALIBRATION_VERSION = 2
"""Increment it when a default here changes. Results record it."""
LARGEST_TESTED_KM2 = 935
"""No glacier of the accuracy benchmark is larger."""


class Calibration(Strict):
    """Marks the groups of this module."""


class InputsCalibration(Calibration):
    finest_spacing_m: Positive = 10
    """A finer DEM is averaged to this cell size."""
    least_cells: Count = 10_000
    """Cells are made smaller than the DEM's until the glacier has about this many."""
    smallest_spacing_m: Positive = 5
    """Cells are made no smaller than this to reach `inputs.least_cells`."""


class GeometryCalibration(Calibration):
    flowline_cells: Count = 6000
    """Centrelines are traced on a grid of at most about this many ice cells."""
    step_m: Positive = 10
    """Distance between a section's points."""
    radar_distance_m: Positive = 30
    """Radar within this distance of a section belongs to it."""
    least_coverage: Fraction = 0.3
    """Fraction of a section that radar must cover for it to count as surveyed."""
    turn_degrees: Annotated[float, Field(ge=0, le=80)] = 30
    """How far a cross section may turn from square, to follow radar or to cross by the shortest way."""
    smoothing_m: Positive = 150
    """Length over which centrelines, and slopes and depths along them, are smoothed."""


class Valley(Calibration):
    least_wall_slope: Positive = 0.3
    """A gentler sidewall (rise over run) is continued under the ice at this slope."""
    greatest_wall_slope: Positive = 1.5
    """A steeper sidewall (rise over run) is continued under the ice at this slope."""
    missing_wall_slope: Positive = 0.4
    """Slope used where the DEM shows no sidewall."""
    radar_per_section: Count = 4
    """Radar points of each surveyed section that AAT trains on."""


class Priors(Calibration):
    own_level_weight: Positive = 0.5
    """Fitted. Weight of the physics in a glacier's level, where each prior has 1."""
    own_pattern_weight: Positive = 3
    """Fitted. Weight of the physics in the pattern, where each prior has 1."""
    outlier_scale: Positive = 0.5
    """A source whose level is this far from all the others', in its logarithm, has half its weight."""
    blur_units: Positive = 0.5
    """Width of the Gaussian that smooths a prior's ratio to the physics, in H."""
    common_error: NonNegative = 0.15
    """Relative error of the level that all the sources share. Runs draw it, so that radar can rescale the whole map."""
    concentration: Positive = 1
    """Of the Dirichlet distribution whose covariance the runs' weights have.

    A larger one keeps them nearer the mean.
    """


class Physics(Calibration):
    scale_m: Positive = 36
    """Fitted. Thickness at 100 kPa, a flux of 30,000 m² and a slope of 0.25."""
    convexity: NonNegative = 1
    """How much thinner the ice is where the surface is convex."""
    plateau_slope: Positive = 0.22
    """Fitted. A glacier with a gentler mean slope is a plateau, which has the greatest stress whatever its heights."""
    stress_kpa: tuple[Positive, Positive] = (50, 150)
    """Least and greatest basal stress."""
    stress_power: NonNegative = 1
    """Thickness grows with this power of the basal stress."""
    flux_power: NonNegative = 0.25
    """Thickness grows with this power of the ice flux."""
    slope_power: NonNegative = 0.5
    """Thickness falls with this power of the surface slope."""
    enclosure_power: NonNegative = 1.5
    """Thickness grows with this power of the fraction of the surroundings that is ice."""
    least_slope: Positive = 0.03
    """Added in quadrature to the surface slope, so that flat ice is not infinitely thick."""
    least_flux: Positive = 0.05
    """Fraction of the mean flux that is added everywhere."""
    routed_share: Fraction = 0.5
    """Fraction of the flux that is routed down the surface; the rest is spread smoothly."""
    margin_steepness: Positive = 1.5
    """The greatest slope of the thickness at a rock margin."""
    cap_steepness: Positive = 4
    """The slope of the thickness at an ice cap's margin on open ground, in times the surface's slope."""
    blend_units: Positive = 6
    """How far past a divide, in H, a glacier has a weight in its neighbour's thickness.

    With radar it is twice as far.
    """
    open_edges: bool = True
    """Whether ice stays thick at divides and calving fronts."""
    divide_slope: NonNegative = 0.22
    """Without neighbours, an edge of the upper glacier that is gentler than this on both sides is a divide."""
    dome_stress_kpa: NonNegative = 100
    """The most stress that a dome's bulge above its margin is taken to bear."""
    dome_share: Positive = 0.25
    """Ice is a dome if its summit stands above all its margin by this fraction of its range of heights."""
    unit_m: Positive = 34
    """H, the length of the blurs, for 1 km². It grows with the area to the power 3/8."""
    cells_per_unit: Annotated[float, Field(ge=1, le=10)] = 2
    """Working cells in one H."""
    velocity_weight: Fraction = 0.5
    """Weight, in a basin's level, of the thickness that `velocity` implies."""
    speed_noise: Positive = 5
    """Metres a year below which `velocity` says little."""
    rate_factor: Positive = 2.4e-24
    """Glen's A, in Pa⁻³ s⁻¹."""
    shape_factor: Positive = 0.8
    """Fraction of the driving stress that the bed bears."""
    balance_weight: Fraction = 0.25
    """Weight of `mass_balance` and `dhdt` in the flux."""
    balance_gradient: Positive = 0.007
    """Metres of ice a year for each metre of height."""
    priors: Priors = Priors()


class Survey(Calibration):
    error_units: Positive = 0.03
    """Error of a radar point that states none, in H."""
    block_units: Positive = 5
    """Side of the blocks that folds hold out where the radar names no profiles, in H."""
    max_bins: Annotated[int, Field(ge=10)] = 1000
    """Radar is averaged in squares of half a working cell, or larger ones until there are this many."""
    half_trust: NonNegative = 20
    """With this many bins, radar has half of `training.radar_weight`."""


class PriorPerturbations(Calibration):
    height: NonNegative = 0.2
    """Each run draws its own physics. This is the fraction by which its thickness varies with height in the glacier."""
    centrality: NonNegative = 0.05
    """The fraction by which a run's thickness varies with nearness to the middle of the glacier."""
    enclosure: NonNegative = 0.06
    """The fraction by which a run's thickness varies with the fraction of the surroundings that is ice."""
    log_flux: NonNegative = 0.1
    """The fraction by which a run's thickness varies with the flux."""
    log_slope: NonNegative = 0.03
    """The fraction by which a run's thickness varies with the slope."""


class Targets(Calibration):
    valley: Valley = Valley()
    physics: Physics = Physics()
    doubts: PriorPerturbations = PriorPerturbations()
    survey: Survey = Survey()


class Solver(Calibration):
    epochs: Count = 30
    """Most accepted steps of one fit."""
    patience: Count = 6
    """Stop after this many epochs without a better validation loss."""
    least_gain: Fraction = 0.02
    """Fraction by which the validation loss must fall to count as better."""
    least_gradient: NonNegative = 1e-7
    """Stop when the gradient of the mean loss is smaller."""
    damping: Positive = 1
    """The solver's first damping, μ."""
    damping_down: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """Factor on μ after a step that lowers the loss."""
    damping_up: Annotated[float, Field(gt=1)] = 4
    """Factor on the damping after a step that does not lower the loss."""
    greatest_damping: Positive = 1e10
    """Stop when μ passes this."""
    l1: NonNegative = 1e-6
    """Weight of the parameters' absolute sum beside the mean squared error."""
    l1_rounding: Positive = 1e-2
    """The absolute value is rounded off within this distance of zero."""
    precision: Literal["float32", "float64"] = "float32"
    """Floating-point type of the training."""


class TrainingCalibration(Calibration):
    max_rows: Annotated[int, Field(ge=40)] = 480
    """Each run draws at most this many rows."""
    radar_rows: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """Greatest fraction of a run's rows that is radar."""
    radar_weight: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The radar's fraction of the loss."""
    headroom: Annotated[float, Field(gt=0, le=1)] = 0.8
    """Fraction of the output's range that the targets are scaled to."""
    warm_epochs: Annotated[int, Field(ge=0)] = 3
    """Most epochs of a fit that starts from a first fit. With 0, every fit has a random start of its own."""
    solver: Solver = Solver()


class RunSelection(Calibration):
    least_r: Annotated[float, Field(ge=-1, le=1)] = 0
    """A run whose combined correlation R with its targets is lower is rejected."""
    within_best: NonNegative = 0.3
    """A run whose combined R is further than this below the best run's is rejected."""
    judged_on: Literal["all", "modelled"] = "modelled"
    """The rows of a run's combined R: all, or all but the radar's."""
    use: Literal["best", "mean"] = "mean"
    """Whether the estimate is the best run, or the mean of the accepted runs."""


class StudiesCalibration(Calibration):
    shares: list[Annotated[float, Field(gt=0, le=1)]] = Field(default=[0.1, 0.25, 0.5, 0.75, 1.0])
    """Sizes of the training set in the studies, as fractions of the whole."""
    runs: Count = 2
    """Runs of each trial in the studies."""
    learning_rate: Positive = 1e-3
    """Learning rate of the Widrow–Hoff rule in the studies."""
    epochs: Count = 1000
    """Epochs of the Widrow–Hoff rule and of gradient descent in the studies."""


class Process(Calibration):
    shared: NonNegative = 0.35
    """Standard deviation of the departure that the whole glacier shares, as a fraction of the thickness."""
    broad: Positive = 0.35
    """Standard deviation of the radar's broad departures from the estimate, as a fraction of the thickness."""
    local: NonNegative = 0.15
    """Fitted. Standard deviation of bumps and hollows in the bed, as a fraction of the thickness."""
    nugget: Positive = 0.03
    """Standard deviation of detail finer than a working cell, as a fraction of the thickness."""
    margin: NonNegative = 0.8
    """Fitted. Standard deviation of the fraction of its thickness that ice keeps almost up to its margin."""
    broad_units: Positive = 20
    """Fitted. Range of the broad departure, in H."""
    local_units: Positive = 2
    """Range of the local departure, in H."""
    along_flow: Annotated[float, Field(ge=1)] = 1.6
    """Fitted. Ranges are this much longer along the flow."""
    centrality: NonNegative = 0.6
    """Fitted. Weight of a difference in centrality as distance."""
    slope: NonNegative = 0.6
    """Fitted. Weight of a difference in the logarithm of the slope, as distance in the covariance."""
    convexity: NonNegative = 1
    """Weight of a difference in convexity, as distance in the covariance."""
    height: NonNegative = 1.5
    """Weight of a difference in height, as a fraction of the glacier's range, as distance."""
    bulge: NonNegative = 1
    """Weight of a difference in how much the surface bulges as distance."""
    size_power: Fraction = 0.2
    """Departures grow with this power of the local thickness."""


class Kriging(Calibration):
    process: Process = Process()
    covariance: Literal["spherical", "exponential"] = "exponential"
    """The variogram that PyKrige fits to the sections."""
    lags: Annotated[int, Field(ge=3)] = 20
    """Bins of the sections' variogram."""
    margin_step_m: Positive = 100
    """Distance between the points of zero thickness on the outline."""
    max_points: Annotated[int, Field(ge=50)] = 3000
    """More section points than this are averaged in small squares."""


class ErrorsCalibration(Calibration):
    unsurveyed: NonNegative = 0.38
    """Fitted. Error of the level of a drainage basin without radar, as a fraction of its thickness."""
    with_priors: Fraction = 0.8
    """Factor on the errors far from radar where a prior covers the basin, before the priors' disagreement is added."""
    pattern: NonNegative = 0.35
    """Fitted. A further error of each cell far from radar, as a fraction of the mean thickness. It averages out."""
    surveyed: Positive = 1.2
    """Fitted. Factor on the process's standard deviation."""
    misfit_points: Positive = 10
    """With this many radar points, their own misfit has half the weight in the error near them."""
    radar_m: NonNegative = 15
    """The radar's error in the budget of `haq2021`."""
    dem_m: NonNegative = 5
    """The DEM's error in the budget of `haq2021`."""
    unsurveyed_bias: NonNegative = 0.48
    """The budget's model term without unseen radar, as a fraction of the mean thickness; from the benchmark."""


class LakesCalibration(Calibration):
    draws: Count = 40
    """Beds drawn for the probabilities and the intervals."""
    range_thicknesses: Positive = 2
    """Scale of the bumps of the beds that are drawn for the lakes. With 2 they are as rough as real beds."""


class PlanningCalibration(Calibration):
    candidates: Count = 80
    """Radar profiles that are tried for the suggestions."""


class RegionCalibration(Calibration):
    shared_error: Fraction = 0.22
    """Fraction of the error of a glacier's level that all glaciers have in common, however far apart."""
