"""`python die_with_parent.py SCRIPT ...` runs SCRIPT so that Linux kills it when its parent dies.

This runs before each agent and worker of an embedded Ray, so it imports as little as it can.
"""

import ctypes
import os
import sys

_PR_SET_PDEATHSIG = 1
_SIGKILL = 9

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_SIGKILL))
    # No signal comes if the parent has died already.
    if os.getppid() == 1:
        sys.exit(1)
    # The setting survives exec, which keeps the process id and the interpreter's flags.
    flags = sys.orig_argv[1 : -len(sys.argv)]
    os.execv(sys.executable, [sys.executable, *flags, *sys.argv[1:]])
