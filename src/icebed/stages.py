"""The stages from a row of the sheet to its estimate. The workflow's rules and `icebed.estimate` both run `STAGES`.

A cluster job pays for its imports, so each function imports only what it needs.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from icebed import __version__
from icebed.exceptions import InputError
from icebed.files import compute_digest
from icebed.settings import RESULT_SETTING_NAMES, Settings

if TYPE_CHECKING:
    from icebed.inputs.sheet import Glacier
    from icebed.output.glacier import Estimate
    from icebed.records.site import Site
    from icebed.records.training_set import TrainingSet
    from icebed.records.values import Ensemble, Map, PreparedGlacier, Result
    from icebed.sites.fetching import FetchedRow
    from icebed.training.fits import Networks

MODEL_VERSION = 4
"""Increment it when a change to the code changes a result or a work file, so that finished work is redone."""
type Preparation = tuple[PreparedGlacier, dict[str, TrainingSet]]


class Options(NamedTuple):
    """What a job passes to the stages besides the settings."""

    threads: int = 1
    runs: Iterable[int] | None = None
    folds: Iterable[int] | None = None
    """The runs and folds to train, counted from 1. By default all."""
    transfer_path: str | None = None
    """The levels that `transfer.from_sheet` measured."""


class Stage(NamedTuple):
    function: Callable[..., Any]
    """It takes the inputs in order, and then the settings."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    settings: tuple[str, ...]
    """The only ones that the function can read."""
    per_model: bool = False
    """Whether it runs once for each model. Its values are then dictionaries, by `abt` and `aat`."""


def complete_row(row: Glacier, settings: Settings) -> Glacier:
    """Return the row with the sources that `published` adds, and with the file behind an RGI id."""
    from icebed.inputs.published import is_source_name
    from icebed.inputs.sheet import add_published_sources

    if is_source_name("outline", row.outline):
        from icebed.sources.rgi import resolve_outline

        row = resolve_outline(row, settings.inputs)
    return add_published_sources(row) if settings.published else row


def fetch_inputs(glacier: Glacier, settings: Settings) -> dict[str, FetchedRow | InputError]:
    """Return the DEM and the published sources of each of the glacier's dates, fetching what is not cached."""
    from icebed.sites.fetching import fetch_rows

    return fetch_rows(glacier, settings)


def prepare_site(site: Site, sections: str | None, settings: Settings) -> Preparation:
    """Return the glacier with its sections, and a training set for each model: `abt`, and `aat` with radar."""
    from icebed.geometry.sections import build_layout
    from icebed.methods import import_method

    whole = site.whole or site
    layout = build_layout(whole, sections, settings.geometry)
    prepared, models = import_method(settings.method).make_targets(whole, layout, settings, settings.training.folds)
    if site.whole:
        prepared = replace(prepared, part=(replace(site, whole=None), build_layout(site, sections, settings.geometry)))
    return prepared, models


def prepare_row(glacier: Glacier, dems: dict[str, FetchedRow | InputError], settings: Settings) -> Preparation:
    """Read a row's files and prepare it, or the row that gives its bed."""
    from icebed.geometry.sections import build_layout
    from icebed.physics.thickness import apply_physics
    from icebed.records.values import OtherDate
    from icebed.sites.series import load_series

    if glacier.prior and settings.method != "icebed":
        raise InputError(f"`prior` needs the method `icebed`. With `{settings.method}`, give those maps as `compare`.")
    series = load_series(glacier, dems, settings)
    prepared, models = prepare_site(series.first, glacier.dates[-1].sections, settings)
    if not series.other:
        return replace(prepared, exposed_bed=series.exposed_bed), models
    site, exposed_bed = series.other
    physics, centres = apply_physics(site.whole or site, settings.targets.physics), site.grid.get_centres(site.ice)
    other_date = OtherDate(
        site=replace(site, touching=(), whole=None),
        layout=build_layout(site, glacier.sections, settings.geometry),
        own_thickness=physics.interpolate_values(physics.thickness, centres) * physics.compute_taper(centres),
        exposed_bed=exposed_bed,
    )
    return replace(prepared, exposed_bed=series.exposed_bed, other_date=other_date), models


def _train_networks(training_set: TrainingSet, options: Options, settings: Settings) -> Networks:
    from icebed.training.runs import configure_jax, train_networks

    configure_jax()
    return train_networks(training_set, settings.training, settings.seed, options.runs, options.folds)


def _build_ensemble(training_set: TrainingSet, networks: Networks, settings: Settings) -> Ensemble:
    from icebed.training.ensemble import build_ensemble

    return build_ensemble(training_set, networks, settings)


def _krige_thickness(
    prepared: PreparedGlacier, training_set: TrainingSet, ensemble: Ensemble, options: Options, settings: Settings
) -> Map:
    from icebed.methods import import_method

    if path := options.transfer_path or settings.transfer.networks:
        from icebed.methods.icebed.transfer import apply_transfer

        prepared, ensemble = apply_transfer(Path(path).expanduser(), prepared, ensemble, settings.errors.unsurveyed)
    return import_method(prepared.method).make_map(prepared, training_set, ensemble, settings.kriging, options.threads)


def _assess_map(
    prepared: PreparedGlacier, training_set: TrainingSet, ensemble: Ensemble, kriged: Map, settings: Settings
) -> Result:
    from icebed.products.result import assess_map

    return assess_map(prepared, training_set, ensemble, kriged, settings)


def _collect_results(
    glacier: Glacier, prepared: PreparedGlacier, results: dict[str, Result], settings: Settings
) -> Estimate:
    from icebed.output.glacier import Estimate

    return Estimate.from_results(glacier, prepared, results.values(), settings.dump_sections(*RESULT_SETTING_NAMES))


_PREPARE_SETTINGS = ("method", "seed", "inputs", "geometry", "targets", "training.folds")
STAGES = (
    Stage(fetch_inputs, ("glacier",), ("dems",), ("inputs", "geometry")),
    Stage(prepare_row, ("glacier", "dems"), ("prepared", "training_sets"), _PREPARE_SETTINGS),
    Stage(_train_networks, ("training_sets", "options"), ("networks",), ("training", "seed"), True),
    Stage(_build_ensemble, ("training_sets", "networks"), ("ensembles",), ("training", "ensemble", "seed"), True),
    Stage(
        _krige_thickness,
        ("prepared", "training_sets", "ensembles", "options"),
        ("maps",),
        ("kriging", "transfer", "errors.unsurveyed"),
        True,
    ),
    Stage(_assess_map, ("prepared", "training_sets", "ensembles", "maps"), ("results",), ("errors", "geometry"), True),
    Stage(_collect_results, ("glacier", "prepared", "results"), ("estimate",), RESULT_SETTING_NAMES),
)
_PRODUCERS = {name: stage for stage in STAGES for name in stage.outputs}


def compute_value(name: str, values: dict[str, Any], settings: Settings) -> Any:
    """Return a value of `STAGES`, running the stages that lead to it from those in `values`, which gains the rest."""
    if name == "options":
        return values.get(name, Options())
    if name not in values:
        stage = _PRODUCERS[name]
        inputs = [compute_value(each, values, settings) for each in stage.inputs]
        visible = settings.restrict_to(stage.settings)
        if stage.per_model:
            by_model = {m: [v[m] if isinstance(v, dict) else v for v in inputs] for m in values["training_sets"]}
            outputs = {model: stage.function(*arguments, visible) for model, arguments in by_model.items()}
        else:
            outputs = stage.function(*inputs, visible)
        values.update(zip(stage.outputs, outputs if len(stage.outputs) > 1 else [outputs]))
    return values[name]


def compute_settings_digest(name: str, settings: Settings) -> str:
    """Return a digest of the model version and of all the settings that a value depends on."""
    stage = _PRODUCERS[name]
    upstream = [compute_settings_digest(each, settings) for each in stage.inputs if each in _PRODUCERS]
    return compute_digest([__version__, MODEL_VERSION, upstream, [settings.get_value(each) for each in stage.settings]])
