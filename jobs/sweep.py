#!/usr/bin/env python3
"""Sweep DANet's depth, width and shortcut across a cluster, with the flags of `danetune sweep`.

ray job submit --working-dir . -- jobs/sweep.py TABLE --target COL --depth 8,20,32
"""

import sys
from pathlib import Path

# The submitted code runs, also on a cluster where danetune is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

if __name__ == "__main__":
    from danetune.cli import main

    main(["sweep", *sys.argv[1:]])
