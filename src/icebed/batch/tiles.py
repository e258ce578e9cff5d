"""The jobs that assemble the tiles of `regional`. Each takes every so many of them."""

from collections import defaultdict

import numpy as np

from icebed.batch.job import Job
from icebed.batch.store import open_writer
from icebed.output.formats import encode_bands
from icebed.products.mosaic import collect_credits
from icebed.products.region_tiles import BANDS, DEFAULT_SPACING_M, assemble_tile, list_tiles

EXTENTS_KEY = ".extents"
"""The entry of a batch's store of records that has the extent of each glacier that succeeded."""


def assemble_tiles(job: Job) -> None:
    """Of the rows that share a bed, only the one that gives it is drawn, since all are in the sheet."""
    plan, spacing_m = job.plan, job.plan.settings.region.spacing_m or DEFAULT_SPACING_M
    stores, members = {store.path.parent.name: store for store in job.stores["published"]}, defaultdict(list)
    for name, store in stores.items():
        rows = plan.batches[name].rows
        for key, extent in store[EXTENTS_KEY].items():
            for tile in list_tiles(extent, spacing_m) if key in rows and "bed_from" not in rows[key] else ():
                members[tile].append((key, extent))
    with open_writer(job.output[0]) as add_file:
        for tile in sorted(members)[int(job.wildcards["part"]) :: int(job.wildcards["parts"])]:
            glaciers = [(stores[plan.batch_of[key]][key], extent) for key, extent in sorted(members[tile])]
            layers = assemble_tile(grid := tile.build_grid(spacing_m), glaciers, job.output_directory)
            if np.isfinite(layers[0]).any():
                credit = " ".join(collect_credits([record for record, _ in glaciers]))
                add_file(f"{tile.name}.tif", encode_bands(grid, dict(zip(BANDS, layers)), credit, [*BANDS.values()]))
