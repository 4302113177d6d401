#!/usr/bin/env python3
"""Print each node's CPUs, GPUs and libraries, and run one tiny fit on it.

ray job submit jobs/check_cluster.py
"""

import sys
from pathlib import Path

# The submitted code runs, also on a cluster where danetune is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

if __name__ == "__main__":
    from danetune.cluster.health_check import check_cluster

    sys.exit(0 if check_cluster(None) else 1)
