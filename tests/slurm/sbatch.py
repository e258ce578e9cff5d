"""Stands before the real sbatch: notes what each job asks for, and spoils the first job of each rule in FAULTS."""

import json
import os
import re
import sys
from pathlib import Path

arguments, notes = sys.argv[1:], Path(os.environ["SUBMISSIONS"])
if rule := re.search(r"rule_([a-z]+)", " ".join(arguments)):
    memory, time = arguments.index("--mem") + 1, arguments.index("-t") + 1
    first = f'"{rule[1]}"' not in notes.read_text()
    with notes.open("a") as stream:
        print(json.dumps([rule[1], int(arguments[memory]), int(arguments[time])]), file=stream)
    error = first and json.loads(os.environ["FAULTS"]).get(rule[1])
    endings = {"cancel": "scancel $SLURM_JOB_ID", "time": "scontrol update JobId=$SLURM_JOB_ID EndTime=now+1"}
    if error == "memory":
        arguments[memory] = "40"
    elif error:
        arguments = [re.sub("^--wrap=", f"--wrap={endings[error]}; sleep 200; ", argument) for argument in arguments]
os.execv(os.environ["REAL_SBATCH"], ["sbatch", *arguments])
