# Snakemake applies this profile to every run of the workflow.

# icebed locks the results itself, with a lock that ends with its process, so a killed run needs no --unlock.
nolock: true
rerun-incomplete: true
keep-going: true
# The work files' names hold the model version, so a new copy of the same code redoes nothing.
rerun-triggers: [mtime, params, input]
scheduler: greedy
