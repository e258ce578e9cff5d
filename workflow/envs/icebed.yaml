# Used only with `--sdm conda`, from a checkout. Snakemake builds it in .snakemake/conda, two folders below that.
channels: [conda-forge, nodefaults]
dependencies:
  - python =3.14
  - pip
  - pip: [../..]
