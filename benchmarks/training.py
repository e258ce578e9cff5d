"""One model's 250 fits on JAX's device: run it with JAX_PLATFORMS=cpu, which takes one core, and again on a GPU.

The training sets are those of the paper's case. A file that is named keeps them, for a node that has JAX but no GDAL.
"""

import pickle
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from icebed.records.training_set import TrainingSet
from icebed.settings import PRESETS, resolve_settings
from icebed.training.ensemble import build_ensemble
from icebed.training.runs import configure_jax, train_networks


def build_training_sets() -> dict[str, TrainingSet]:
    """ABT of each method."""
    from sheets import write_papers_case

    from icebed.inputs.sheet import Glacier
    from icebed.sites.fetching import fetch_rows
    from icebed.stages import prepare_row

    with tempfile.TemporaryDirectory() as directory:
        glacier = Glacier.model_validate({name: str(cell) for name, cell in write_papers_case(Path(directory)).items()})
        dems = fetch_rows(glacier, resolve_settings({}))
        return {
            method: prepare_row(glacier, dems, resolve_settings({"method": method}))[1]["abt"] for method in PRESETS
        }


def main(saved: Path | None) -> None:
    configure_jax()
    sets = pickle.loads(saved.read_bytes()) if saved and saved.exists() else build_training_sets()
    if saved:
        saved.write_bytes(pickle.dumps(sets))
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    for method, training_set in sets.items():
        settings, seconds = resolve_settings({"method": method}), []
        for _ in range(3):
            began = time.perf_counter()
            networks = train_networks(training_set, settings.training, settings.seed)
            seconds.append(time.perf_counter() - began)
        alone = train_networks(training_set, settings.training, settings.seed, runs=[2], folds=[3, 4])
        same = np.array_equal(
            alone.parameters, networks[(networks.run == 2) & np.isin(networks.fold, [3, 4])].parameters
        )
        mean_m = build_ensemble(training_set, networks, settings).thickness[training_set.on_ice].mean()
        print(
            f"{method:8} first call {seconds[0]:.2f} s, later {min(seconds[1:]):.3f} s; "
            f"{networks.epochs.mean():.0f} epochs a fit; mean thickness {mean_m:.2f} m; "
            f"packing changes {'nothing' if same else 'THE FITS'}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
