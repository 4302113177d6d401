#!/usr/bin/env python3
"""Tune every table of a job: `ray job submit jobs/tune_all.py`.

It takes the flags of `danetune tune`, and runs tune_all.yaml unless given a --config.
"""

import sys
from pathlib import Path

JOBS = Path(__file__).resolve().parent
# The submitted code runs, also on a cluster where danetune is not installed.
sys.path.insert(0, str(JOBS.parent / "platform"))

if __name__ == "__main__":
    from danetune.cli import main

    main(["tune", "--config", str(JOBS / "tune_all.yaml"), *sys.argv[1:]])
