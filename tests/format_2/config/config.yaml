# Every setting of format 2.
glaciers: config/glaciers.tsv
out: results
method: icebed
seed: 0
report: false
products: true
examples_url: https://raw.githubusercontent.com/OGGM/oggm-sample-data/99651428d84b68735c87001da70983fa369abd59
glaciers_per_job: null
runs_per_job: null
folds_per_job: null
inputs: {spacing_m: null, finest_spacing_m: 10.0, least_cells: 10000, smallest_spacing_m: 5.0, void_share: 0.2,
  radar_margin_m: 0.0, thickest_m: 2000.0, keep_gross_points: false, max_cells: 100000000, max_vertices: 2000000,
  max_points: 5000000, copernicus_url: 'https://copernicus-dem-30m.s3.amazonaws.com'}
geometry: {cross_sections: 10, surveyed_sections: 5, long_sections: 2, step_m: 10.0, sidewall_m: 300.0, forefield_m: 400.0,
  radar_distance_m: 30.0, least_coverage: 0.3, turn_degrees: 30.0, smoothing_m: 150.0}
targets:
  source: physics
  valley: {least_wall_slope: 0.3, greatest_wall_slope: 1.5, missing_wall_slope: 0.4, radar_per_section: 4}
  physics:
    scale_m: 36.0
    convexity: 1.0
    plateau_slope: 0.22
    stress_kpa: [50.0, 150.0]
    stress_power: 1.0
    flux_power: 0.25
    slope_power: 0.5
    enclosure_power: 1.5
    least_slope: 0.03
    least_flux: 0.05
    routed_share: 0.5
    margin_steepness: 1.5
    cap_steepness: 4.0
    blend_units: 6.0
    open_edges: true
    divide_slope: 0.22
    dome_stress_kpa: 100.0
    dome_share: 0.25
    unit_m: 34.0
    cells_per_unit: 2.0
    velocity_weight: 0.3
    speed_noise: 5.0
    rate_factor: 2.4e-24
    shape_factor: 0.8
    balance_weight: 0.25
    balance_gradient: 0.007
  doubts: {height: 0.2, centrality: 0.05, enclosure: 0.06, log_flux: 0.1, log_slope: 0.03}
  survey: {error_units: 0.03, block_units: 5.0, max_bins: 1000, half_trust: 20.0}
training:
  layers: 8T-1T
  runs: 2
  folds: 10
  max_rows: 480
  radar_rows: 0.25
  radar_weight: 0.05
  headroom: 0.8
  warm_epochs: 3
  solver: {epochs: 30, patience: 6, least_gain: 0.02, least_gradient: 1.0e-07, damping: 1.0, damping_down: 0.5,
    damping_up: 4.0, greatest_damping: 10000000000.0, l1: 1.0e-06, l1_rounding: 0.01, precision: float32}
ensemble: {least_r: 0.0, within_best: 0.3, judged_on: modelled, use: mean}
kriging:
  process: {shared: 0.35, broad: 0.35, local: 0.15, nugget: 0.03, margin: 0.8, broad_units: 20.0, local_units: 2.0,
    along_flow: 1.6, centrality: 0.6, slope: 0.6, convexity: 1.0, height: 1.5, bulge: 1.0, size_power: 0.2}
  covariance: exponential
  lags: 20
  margin_step_m: 100.0
  max_points: 3000
errors: {unsurveyed: 0.38, pattern: 0.35, surveyed: 1.2, misfit_points: 10.0, velocity_share: 0.02, area_share: 0.05,
  radar_m: 15.0, dem_m: 5.0, unsurveyed_bias: 0.48}
transfer: {from_sheet: true, networks: null}
lakes: {least_area_m2: 10000.0, least_depth_m: 2.0, draws: 40, range_thicknesses: 2.0}
planning: {profiles: 3, candidates: 80, steepest_degrees: 22.0, longest_m: 3000.0}
region: {shared_error: 0.22, spacing_m: null}
basins: {spacing_m: null, margin_m: 1000.0, draws: 0}
studies:
  layers: [2T-1T, 4T-1T, 8T-1T, 12T-1T, 8T-1L, 8S-1L, 8S-1S, 8T-4T-1T]
  shares: [0.1, 0.25, 0.5, 0.75, 1.0]
  runs: 2
  learning_rate: 0.001
  epochs: 1000
