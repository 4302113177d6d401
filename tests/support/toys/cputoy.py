"""The toy again, as a family that cannot use a GPU."""

from dataclasses import replace

from danetune.families import toy

FAMILY = replace(toy.FAMILY, name="cputoy", gpu_cells=None)
