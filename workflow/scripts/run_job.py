import sys
from typing import TYPE_CHECKING

from icebed.batch.job import Job, run_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

named = (dict(snakemake.params), dict(snakemake.wildcards))
sys.exit(run_job(Job(*named, list(snakemake.input), list(snakemake.output), snakemake.log[0], snakemake.threads)))
