"""The `danetune` command with the toy families added. Run it as a script.

DIE_WRITING names a file by a pattern: the process is killed in the middle of writing it.
POLICY is JSON that changes the scheduling policy's constants.
"""

import json
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path

TOYS = Path(__file__).parent / "toys"
NAMES = [f"danetune.families.{path.stem}" for path in TOYS.glob("*.py")]


def die_writing(pattern):
    replace = Path.replace

    def torn(draft, target):
        if re.search(pattern, str(target)):
            os.truncate(draft, draft.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(draft, target)

    Path.replace = torn


if __name__ == "__main__":
    import ray.cloudpickle

    from danetune import families
    from danetune.api import flow
    from danetune.cli import main
    from danetune.runs import locks
    from danetune.scheduling import config
    from danetune.tables import rows

    families.__path__.append(str(TOYS))
    families.all_families()
    # Workers have the real package, without the toys.
    for name in NAMES:
        ray.cloudpickle.register_pickle_by_value(sys.modules[name])
    locks.LEASE_SECONDS = 3.0
    policy = {"checkpoint_seconds": 0.3} | json.loads(os.environ.get("POLICY", "{}"))
    flow.PolicyConfig = partial(config.PolicyConfig, **policy)
    # Every Parquet input counts as large, and so is read by Ray tasks.
    rows.LAZY_BYTES = 0
    if pattern := os.environ.get("DIE_WRITING"):
        die_writing(pattern)
    main()
