# The stages whose values are kept, as icebed.stages declares them. Each file holds a value for each glacier of a batch.


rule prepare:
    """Read each glacier's inputs, lay its sections, and make each model's predictors and targets."""
    input:
        plan=SAVED_PLAN,
        generated=lambda wildcards: get_batch(wildcards).generated_inputs,
        dems=lambda wildcards: PLAN.get_store_path(wildcards.batch, "dems") if get_batch(wildcards).needs_fetch else [],
    output:
        prepared=PLAN.get_store_path("{batch}", "prepared"),
        training_sets=PLAN.get_store_path("{batch}", "training_sets"),
    log:
        LOGS / "{batch}/prepare.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory(1000),
        runtime=request_minutes(),
    params:
        task="tasks.run_stage",
    script:
        SCRIPT


rule train:
    """Fit some runs and folds of one model."""
    input:
        plan=SAVED_PLAN,
        training_sets=ancient(PLAN.get_store_path("{batch}", "training_sets")),
    output:
        PLAN.get_store_path("{batch}", "networks", ".{model}.{runs}.{folds}"),
    log:
        LOGS / "{batch}/train_{model}_runs{runs}_folds{folds}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory(1200),
        runtime=request_minutes(),
    params:
        task="tasks.run_stage",
    script:
        SCRIPT


rule transfer:
    """Measure how far each surveyed glacier is from its estimate, to correct the unsurveyed ones near it."""
    input:
        plan=SAVED_PLAN,
        prepared=[
            ancient(PLAN.get_store_path(name, "prepared")) for name in sorted({*map(PLAN.batch_of.get, PLAN.surveyed)})
        ],
    output:
        WORK / "summary" / f"levels-{PLAN.digests['levels']}.json",
    log:
        LOGS / "transfer.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=double_by_attempt(lambda wildcards: 3000),
        runtime=double_by_attempt(lambda wildcards: 20),
    params:
        task="tasks.write_levels",
    script:
        SCRIPT


rule study:
    """Try other networks, training sets and optimisers on ABT."""
    input:
        plan=SAVED_PLAN,
        training_sets=ancient(PLAN.get_store_path("{batch}", "training_sets")),
    output:
        PLAN.get_store_path("{batch}", "studies"),
    log:
        LOGS / "{batch}/study.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory(2000),
        runtime=request_minutes(20),
    params:
        task="tasks.run_studies",
    script:
        SCRIPT
