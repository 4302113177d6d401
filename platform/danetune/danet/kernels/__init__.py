"""A DANet as machine code, written for this CPU when a process first needs it."""

import os
from functools import cache

SWITCH = "DANETUNE_KERNELS"
OFF = f"{SWITCH} is off"


def switched_off() -> bool:
    """The switch applies to a GPU's fast path too."""
    return os.environ.get(SWITCH) == "off"


def obstacle() -> str | None:
    """Why the kernels cannot run here, if they cannot. Ask before importing any of them."""
    return OFF if switched_off() else _fault()


@cache
def _fault() -> str | None:
    try:
        from llvmlite import binding

        binding.check_jit_execution()
    except (ImportError, OSError) as error:
        return " ".join(str(error).split())
    return None
