# From the networks to the files that users get. Each job lists what it wrote, and what failed, in a JSON ledger.


rule publish:
    """Combine and krige one batch's networks, state their errors, and write the glaciers' directories."""
    input:
        plan=SAVED_PLAN,
        stages=list_stage_inputs,
    output:
        multiext(str(WORK / "{batch}/published-{revision}"), ".json", ".zip"),
    log:
        LOGS / "{batch}/publish-{revision}.log",
    # Finishing a batch frees its prepared inputs.
    priority: 1
    conda:
        ENVIRONMENT
    threads: THREADS
    resources:
        mem_mb=request_memory(1500),
        runtime=request_minutes(),
    params:
        task="publish.publish_batch",
    script:
        SCRIPT


rule publish_studies:
    """Add one batch's studies to its directories and reports."""
    input:
        plan=SAVED_PLAN,
        published=lambda wildcards: PLAN.get_ledger_path(wildcards.batch),
        stages=list_stage_inputs,
        studies=rules.study.output,
    output:
        WORK / "{batch}/studies-{revision}.json",
    log:
        LOGS / "{batch}/publish_studies-{revision}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    resources:
        mem_mb=request_memory(1500),
        runtime=request_minutes(),
    params:
        task="publish.publish_studies",
    script:
        SCRIPT


for kind, file_name in {"report": "report.html", "products": "layers.nc"}.items():
    if not (SETTINGS.report or getattr(SETTINGS, kind)):

        rule:
            """Add one glacier's report or products, which `publish` leaves out."""
            name:
                f"add_{kind}"
            input:
                plan=SAVED_PLAN,
                stages=list_extras_inputs(file_name),
            output:
                OUT / "{glacier}" / file_name,
            log:
                LOGS / kind / "{glacier}.log",
            conda:
                ENVIRONMENT
            resources:
                mem_mb=request_memory(1500),
                runtime=request_minutes(),
            params:
                task="publish.publish_extras",
                kind=kind,
                settings=SETTINGS.dump_sections("lakes", "planning"),
            script:
                SCRIPT


rule expose_result:
    """Let another rule take a published file as its input. It fails if that glacier did."""
    input:
        lambda wildcards: PLAN.get_record_paths([wildcards.glacier]),
    output:
        update(OUT / "{glacier}/{file}"),
    log:
        LOGS / "expose/{glacier}/{file}.log",
    wildcard_constraints:
        glacier=r"(?!region/)[^/.][^/]*",
        file=r"((abt|aat|kept)/)?((thickness|uncertainty|bed|interval)\.tif|summary\.json)|elevation_bands\.csv|sections\.gpkg"
        + r"|report\.html" * bool(SETTINGS.report)
        + r"|layers\.nc|overdeepenings\.gpkg" * bool(SETTINGS.report or SETTINGS.products),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.expose_result",
    script:
        SCRIPT


rule assemble_tiles:
    """Put the glaciers of `regional` on one job's part of the tiles."""
    input:
        plan=SAVED_PLAN,
        records=PLAN.get_record_paths(PLAN.order),
    output:
        WORK / "summary/tiles-{revision}.{part}.{parts}.zip",
    log:
        LOGS / "assemble_tiles-{revision}-{part}-{parts}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=double_by_attempt(lambda wildcards: 2000),
        runtime=double_by_attempt(lambda wildcards: 20),
    params:
        task="tiles.assemble_tiles",
    script:
        SCRIPT


rule summary:
    """Write the table, the page and the totals of all the glaciers."""
    input:
        plan=PLAN_LOG,
        records=PLAN.get_record_paths(PLAN.order),
        levels=LEVELS,
        tiles=PLAN.list_tile_stores(),
    output:
        ledger=PLAN.get_ledger_path("summary"),
        table=OUT / "summary.csv",
    log:
        LOGS / "summary.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=double_by_attempt(lambda wildcards: 1500 + len(PLAN.order) // 10),
        runtime=double_by_attempt(lambda wildcards: 10 + len(PLAN.order) // 200),
    params:
        task="summary.publish_summary",
    script:
        SCRIPT


rule fetch_basin:
    """Fetch the Copernicus tiles of a basin's whole grid, where its glaciers have no DEM."""
    input:
        plan=SAVED_PLAN,
        records=lambda wildcards: PLAN.get_record_paths(PLAN.basins[wildcards.basin].keys),
    output:
        WORK / "{basin}/published-{revision}.fetched",
    log:
        LOGS / "fetch_{basin}-{revision}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="summary.fetch_basin",
    script:
        SCRIPT


rule basin:
    """Put one group's glaciers on one grid with their terrain, and find its lakes."""
    input:
        plan=SAVED_PLAN,
        terrain=rules.fetch_basin.output,
        records=lambda wildcards: PLAN.get_record_paths(PLAN.basins[wildcards.basin].keys),
    output:
        WORK / "{basin}/published-{revision}.json",
    log:
        LOGS / "{basin}-{revision}.log",
    conda:
        ENVIRONMENT
    threads: 1 if PLAN.is_cluster else 2
    resources:
        mem_mb=double_by_attempt(lambda wildcards: 2500),
        runtime=double_by_attempt(lambda wildcards: 30 + len(PLAN.basins[wildcards.basin].keys) // 20),
    params:
        task="summary.publish_basin",
    script:
        SCRIPT


rule check_failures:
    """Fail the run, now that all else is written, if any glacier, study or basin failed."""
    input:
        lambda wildcards: list_results(wildcards.target),
    output:
        PLAN.get_ledger_path("summary").with_suffix(".{revision}.{target,all|studies|basins}"),
    log:
        LOGS / "check_failures-{revision}-{target}.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        task="tasks.check_failures",
    script:
        SCRIPT
