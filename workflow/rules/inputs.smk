# The plan, and the inputs that icebed makes or fetches. All run on the submitting node, since others may be offline.


rule write_plan:
    """Save the plan for the jobs, and remove stale work files."""
    output:
        RUN.plan_path,
    log:
        PLAN_LOG,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.write_plan",
        plan=lambda wildcards: PLAN.text,
    script:
        SCRIPT


rule demo_inputs:
    """Make the synthetic glacier."""
    output:
        DEMO_FILES,
    log:
        LOGS / "demo_inputs.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.write_demo",
    script:
        SCRIPT


rule download:
    """Fetch one file of the examples, and check it."""
    output:
        EXAMPLES / "{file}",
    log:
        LOGS / "download/{file}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.download_example",
        url=lambda wildcards: f"{SETTINGS.examples_url}/{read_downloads()[wildcards.file]['address']}",
        sha256=lambda wildcards: read_downloads()[wildcards.file]["sha256"],
    script:
        SCRIPT


rule fetch:
    """Fetch the Copernicus tiles of glaciers that have no DEM."""
    input:
        plan=SAVED_PLAN,
        generated=lambda wildcards: get_batch(wildcards).generated_inputs,
    output:
        PLAN.get_store_path("{batch}", "dems"),
    log:
        LOGS / "{batch}/fetch.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.run_stage",
    script:
        SCRIPT
