"""A run's plan: its settings, its batches, and the paths of their work files.

Each work file's name holds a digest of all that it depends on, so Snakemake finds stale work missing. The rule
`write_plan` saves the plan, and jobs read that instead of the config and the sheet, which the user may edit meanwhile.
"""

import json
import shutil
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from icebed.files import STATE_DIRECTORY, compute_digest, write_text
from icebed.inputs.sheet import NO_GROUP, sanitize_directory_name
from icebed.settings import Settings
from icebed.stages import compute_settings_digest

REGION_FILES = ("tiles", "totals.csv", "by_elevation.csv", "glaciers.gpkg", "thickness.tif")
BATCHES_PER_TILE_JOB = 4
STORED_VALUES = ("dems", "prepared", "training_sets", "networks", "estimate")


class Batch(NamedTuple):
    """Glaciers can leave a batch, but none joins it, so its work stays valid for those that remain."""

    rows: dict[str, dict[str, Any]]
    """Rows of the sheet, by results directory."""
    fingerprints: dict[str, str]
    """Of each row, with the sizes and times of its files."""
    models: list[str]
    needs_fetch: bool
    generated_inputs: list[str]
    """The files of the demo and the examples, which rules make."""
    seconds: float = 0
    megabytes: float = 0
    runs_per_job: int = 0


class BasinPlan(NamedTuple):
    directory: str
    keys: list[str]


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    """The resolved settings."""
    is_cluster: bool
    is_large: bool
    """Whether the prepared inputs, which are twice the size of the results, are emptied once they are published."""
    order: list[str]
    batches: dict[str, Batch]
    batch_count: int
    """Of all that were ever made, so that no name is used twice."""
    external_fingerprint: str
    """Of the file in `transfer.networks`."""
    catchments_fingerprint: str
    reports: list[str]
    products: list[str]
    """The glaciers that get these from a job of their own."""
    revisions: dict[str, int]
    """By batch, basin, or `summary`: how often its results were found lost."""

    @cached_property
    def settings(self) -> Settings:
        return Settings.model_validate(self.config)

    @cached_property
    def output_directory(self) -> Path:
        return Path(self.settings.out).expanduser()

    @cached_property
    def work_directory(self) -> Path:
        return self.output_directory / STATE_DIRECTORY / "work"

    @cached_property
    def batch_of(self) -> dict[str, str]:
        return {key: name for name, batch in self.batches.items() for key in batch.rows}

    @cached_property
    def surveyed(self) -> list[str]:
        """The glaciers that have a radar file."""
        return [key for key, name in self.batch_of.items() if "gpr" in self.batches[name].rows[key]]

    @cached_property
    def digests(self) -> dict[str, str]:
        """By kind of work file."""
        settings = self.settings
        found = {name: compute_settings_digest(name, settings) for name in STORED_VALUES}
        surveys = sorted((key, self.batch_of[key]) for key in self.surveyed if settings.transfer.from_sheet)
        found["levels"] = compute_digest([found["prepared"], surveys])
        found["studies"] = compute_digest([found["networks"], settings.studies])
        extras = [settings.lakes, settings.planning] if settings.report or settings.products else []
        sources = [found["estimate"], found["levels"], self.external_fingerprint]
        return found | {
            "published": compute_digest([*sources, settings.report, settings.products, settings.regional, *extras])
        }

    @cached_property
    def basins(self) -> dict[str, BasinPlan]:
        """By a name that a wildcard can hold: one for each group, or one for the whole sheet."""
        groups: dict[str, list[str]] = {}
        for key in self.order:
            groups.setdefault(self.batches[self.batch_of[key]].rows[key].get("group", NO_GROUP), []).append(key)
        found, taken = {}, set(REGION_FILES)
        for group, keys in sorted(groups.items()):
            name = sanitize_directory_name(group)
            taken.add((name := f"{name}_{compute_digest(group)}" if name.casefold() in taken else name).casefold())
            directory = "region" if list(groups) == [NO_GROUP] else f"region/{name}"
            found[f"basin_{compute_digest(directory)}"] = BasinPlan(directory, keys)
        return found

    @cached_property
    def text(self) -> str:
        return json.dumps({part.name: getattr(self, part.name) for part in fields(self)})

    def get_store_path(self, batch: str, kind: str, part: str = "") -> Path:
        return self.work_directory / batch / f"{kind}-{self.digests[kind]}{part}.zip"

    def get_ledger_path(self, name: str, kind: str = "published") -> Path:
        """Return the output of the job for a batch or its `studies`, a basin, the `summary` or its `tiles`."""
        settings, keys, sources = self.settings, list[str](), list[object]()
        if kind == "studies":
            sources = [self.digests[kind]]
        elif name in self.basins:
            keys, sources = self.basins[name].keys, [settings.basins, settings.lakes, settings.region]
        elif kind == "tiles":
            keys, sources = self.order, [settings.region.spacing_m]
        elif name == "summary":
            keys, sources = self.order, [self.reports, settings.region, self.catchments_fingerprint]
        sources += [keys, [path.parts[-2:] for path in self.get_record_paths(keys)]]
        revision = compute_digest([self.digests["published"], self.revisions.get(name, 0), sources])
        return self.work_directory / name / f"{kind}-{revision}.json"

    def get_record_paths(self, keys: list[str]) -> list[Path]:
        """Return the stores of the published records of some glaciers."""
        names = sorted({self.batch_of[key] for key in keys})
        return [self.get_ledger_path(name).with_suffix(".zip") for name in names]

    def list_tile_stores(self) -> list[Path]:
        """Return the output of each job that assembles some of the tiles of `regional`."""
        count = -(-len(self.batches) // BATCHES_PER_TILE_JOB) * self.settings.regional
        stem = self.get_ledger_path("summary", "tiles").with_suffix("")
        return [Path(f"{stem}.{index}.{count}.zip") for index in range(count)]

    def save(self) -> None:
        """Write plan.json, and remove the work files that this plan has no use for."""
        state, names = self.output_directory / STATE_DIRECTORY, {*self.batches, *self.basins, "summary"}
        for directory in [*state.glob("work-*"), *(p for p in self.work_directory.glob("*") if p.name not in names)]:
            shutil.rmtree(directory, ignore_errors=True)
        for name in names:
            kinds = ("published", "tiles" if name == "summary" else "studies")
            ledgers = (self.get_ledger_path(name, kind).stem for kind in kinds)
            current = (*ledgers, *(f"{kind}-{value}" for kind, value in self.digests.items()))
            for path in self.work_directory.glob(f"{name}/*"):
                if not path.name.startswith(current):
                    path.unlink(missing_ok=True)
        write_text(state / "plan.json", self.text)

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        saved = json.loads(text)
        return cls(**saved | {"batches": {name: Batch(*batch) for name, batch in saved["batches"].items()}})

    @classmethod
    def load(cls, output_directory: Path) -> Self | None:
        """Return None where there is no plan, or one that is corrupt or of another format."""
        try:
            plan = cls.parse((output_directory / STATE_DIRECTORY / "plan.json").read_bytes())
            return replace(plan, config=plan.config | {"out": str(output_directory)})
        except FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError:
            return None
