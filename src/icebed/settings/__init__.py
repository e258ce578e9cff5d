"""Every setting, with its bounds and meaning. docs/settings.md and docs/calibration.md are made from these classes."""

from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, model_validator

from icebed.exceptions import InputError, print_note
from icebed.settings.base import Count, Strict, explain_errors
from icebed.settings.calibration import Calibration, Kriging, RunSelection, Targets
from icebed.settings.options import (
    Basins,
    Errors,
    Geometry,
    Inputs,
    Lakes,
    Planning,
    Region,
    Studies,
    Training,
    Transfer,
)


class Settings(Strict):
    glaciers: str = "config/glaciers.tsv"
    """The sheet."""
    out: str = "results"
    """The results directory."""
    method: Literal["icebed", "haq2021"] = "icebed"
    """The method, which also gives every other setting its default."""
    seed: Annotated[int, Field(ge=0)] = 0
    """With the model, run and fold, it fixes every random number."""
    report: bool | None = None
    """Whether to draw the pages and figures. Empty: beyond 100 glaciers only index.html, and others on demand."""
    products: bool = False
    """Whether glaciers without a report get their lakes, next survey and layers.nc."""
    regional: bool = False
    """Write [tiles in place of a directory for each glacier](cluster.md#a-whole-mountain-range)."""
    published: bool = False
    """Use [every published source](published.md) that covers a glacier. The consensus is for non-commercial use."""
    report_for: tuple[str, ...] = ()
    """Glaciers that get a report although `report` is not true. `*` means all."""
    products_for: tuple[str, ...] = ()
    """Glaciers that get their products although `products` is false. `*` means all."""
    examples_url: str = (
        "https://raw.githubusercontent.com/OGGM/oggm-sample-data/99651428d84b68735c87001da70983fa369abd59"
    )
    """Where the files of resources/examples.tsv are fetched."""
    glaciers_per_job: Count | None = None
    """Glaciers in one job. Empty: one for a few glaciers, else as many as take a few minutes."""
    runs_per_job: Count | None = None
    """Runs in one training job. Empty: by the sheet's size and the cores."""
    folds_per_job: Count | None = None
    """Folds in one training job. Empty: all."""
    inputs: Inputs = Inputs()
    geometry: Geometry = Geometry()
    targets: Targets = Targets()
    training: Training = Training()
    ensemble: RunSelection = RunSelection()
    kriging: Kriging = Kriging()
    errors: Errors = Errors()
    transfer: Transfer = Transfer()
    lakes: Lakes = Lakes()
    planning: Planning = Planning()
    region: Region = Region()
    basins: Basins = Basins()
    studies: Studies = Studies()

    @model_validator(mode="after")
    def _check_combination(self) -> "Settings":
        if self.transfer.from_sheet and self.transfer.networks:
            raise ValueError("set `transfer.from_sheet` or `transfer.networks`, not both")
        if (self.transfer.from_sheet or self.transfer.networks) and self.method != "icebed":
            raise ValueError("`transfer` needs the method `icebed`")
        if self.published and self.method != "icebed":
            raise ValueError("`published` needs the method `icebed`")
        return self

    def resolve_paths(self) -> "Settings":
        """Return them with absolute paths for any saved networks, mirrors and catchments, for jobs that work in another
        directory.
        """
        networks = self.transfer.networks and str(Path(self.transfer.networks).expanduser().absolute())
        urls = {name: url for name, url in self.inputs if name.endswith("_url") and "://" not in url}
        inputs = self.inputs.model_copy(
            update={name: str(Path(url).expanduser().absolute()) for name, url in urls.items()}
        )
        transfer = self.transfer.model_copy(update={"networks": networks})
        catchments = self.region.catchments and str(Path(self.region.catchments).expanduser().absolute())
        region = self.region.model_copy(update={"catchments": catchments})
        return self.model_copy(update={"transfer": transfer, "inputs": inputs, "region": region})

    def get_value(self, name: str) -> Any:
        """Return a setting or a group by its dotted name."""
        return reduce(getattr, name.split("."), self)

    def restrict_to(self, names: Iterable[str]) -> "Settings":
        """Return a copy that lacks the other groups, so that reading an undeclared setting is an error."""
        restricted = self.model_copy()
        for name in Settings.model_fields.keys() - {name.partition(".")[0] for name in names}:
            del restricted.__dict__[name]
        return restricted

    def dump_sections(self, *names: str) -> dict[str, Any]:
        """The named settings as plain data."""
        return self.model_dump(include=set(names))


PRESETS: dict[str, dict[str, Any]] = {
    "icebed": {},
    "haq2021": {
        "geometry": {"forefield_m": 1400, "flowline_cells": 15_000},
        "training": {
            "max_rows": 4000,
            "radar_weight": 0.3,
            "warm_epochs": 0,
            "solver": {
                "epochs": 1000,
                "least_gain": 0,
                "damping": 1e-3,
                "damping_down": 0.1,
                "damping_up": 10,
            },
        },
        "ensemble": {"least_r": 0.8, "within_best": 2, "use": "best", "judged_on": "all"},
    },
}
RESULT_SETTING_NAMES = (
    "method",
    "seed",
    "inputs",
    "geometry",
    "targets",
    "training",
    "ensemble",
    "kriging",
    "errors",
    "transfer",
)
"""The settings that can change a result."""
RETIRED = (
    "targets.physics.calved_share",
    "errors.thick_m",
    "lakes.snout_thicknesses",
)
"""Format 1 had these, and what they set is gone."""


def resolve_settings(config: Mapping[str, Any]) -> Settings:
    """The user's settings laid over their method's preset."""
    config = _migrate_target_source(config)
    preset = PRESETS.get(str(config.get("method")), {})
    try:
        return Settings.model_validate(merge_config(preset, _drop_retired(config)))
    except ValidationError as error:
        raise InputError(f"The settings are not valid. {explain_errors(error, Settings)}") from None


def _migrate_target_source(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Formats 1 and 2 also selected the method by `targets.source`."""
    if not isinstance(targets := config.get("targets"), Mapping) or "source" not in targets:
        return config
    method = {"physics": "icebed", "valley": "haq2021"}.get(str(targets["source"]))
    if config.get("method", method) != method or not method:
        raise InputError(
            f"`targets.source: {targets['source']}` contradicts `method: {config.get('method', 'icebed')}`. "
            "Remove `targets.source`, since `method` alone selects the method."
        )
    return {**config, "method": method, "targets": {key: value for key, value in targets.items() if key != "source"}}


def _drop_retired(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    kept = {}
    for key, value in config.items():
        if f"{prefix}{key}" in RETIRED:
            print_note(f"The setting `{prefix}{key}` no longer sets anything. Remove it.")
        else:
            kept[key] = _drop_retired(value, f"{prefix}{key}.") if isinstance(value, Mapping) else value
    return kept


def merge_config(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge_config(base[key], value) if nested else value
    return merged


def is_calibration(name: str) -> bool:
    """Return whether a dotted name is that of a constant of the calibration, as opposed to a user's option."""
    *groups, last = name.split(".")
    owner = type(reduce(getattr, groups, Settings()))
    return any(last in base.model_fields for base in Calibration.__subclasses__() if issubclass(owner, base))
