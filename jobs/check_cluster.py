#!/usr/bin/env python3
"""Wait for the workers, then check each node's GPUs, libraries, speed and access to a job's files.

ray job submit jobs/check_cluster.py
"""

import argparse
import sys
from pathlib import Path

JOBS = Path(__file__).resolve().parent
# The submitted code runs, also on a cluster where danetune is not installed.
sys.path.insert(0, str(JOBS.parent / "platform"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="tables to read, in place of the job's")
    parser.add_argument("--config", default=JOBS / "tune_all.yaml", help="the job's YAML")
    parser.add_argument("--out", help="the run folder to write, in place of the job's")
    parser.add_argument("--workers", type=int, help="how many nodes with CPUs to wait for")
    parser.add_argument("--wait", type=float, default=900, help="for how many seconds")
    parser.add_argument("--address", help="the cluster to join, if this is not a submitted job")
    given = parser.parse_args()

    from danetune.cluster.health_check import check_cluster, job_locations
    from danetune.errors import InputError

    try:
        tables, out = job_locations(given.config, given.tables, given.out)
        return 0 if check_cluster(given.address, tables, out, given.workers, given.wait) else 1
    except InputError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
