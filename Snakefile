# icebed: ice thickness, bed and volume for each glacier of a sheet. docs/sheet.md says how to add one.

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"


rule all:
    """Every glacier's results, and the summary of them. It fails at the end if any glacier did."""
    default_target: True
    input:
        results=list_results(),
        passed=get_check_path("all"),


rule results:
    """The same, without failing for a glacier."""
    input:
        list_results(),


rule studies:
    """The same as `all`, with the paper's studies of the network in each glacier's directory."""
    input:
        get_check_path("studies"),


rule basins:
    """The same as `all`, with each group of glaciers on one grid for a flow model."""
    input:
        get_check_path("basins"),


include: "workflow/rules/inputs.smk"
include: "workflow/rules/estimate.smk"
include: "workflow/rules/publish.smk"


onstart:
    RUN.lock_results()
