#!/usr/bin/env python3
"""Score a Parquet table of any size across a cluster, with the flags of `danetune predict`.

ray job submit -- jobs/predict.py MODEL TABLE --out FOLDER
"""

import sys
from pathlib import Path

# The submitted code runs, also on a cluster where danetune is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

if __name__ == "__main__":
    from danetune.cli.predict_job import app

    app(prog_name="jobs/predict.py")
