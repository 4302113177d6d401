"""What the distribution danetune-runtime leaves out, and how its user gets it."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from danetune.errors import InputError

IS_RUNTIME = Path(__file__).parents[1].name == "danetune_runtime"

# The runtime's extras: the distributions of each, and the module that each installs. Modules are
# what is looked for, so that another build, such as xgboost-cpu, counts too.
EXTRAS = {
    "catboost": {"catboost": "catboost", "pandas": "pandas"},
    "kernels": {"llvmlite": "llvmlite"},
    "lightgbm": {"lightgbm": "lightgbm"},
    "nets": {"torch": "torch", "entmax": "entmax", "pytorch-tabnet": "pytorch_tabnet"},
    "pandas": {"pandas": "pandas"},
    "readstat": {"pyreadstat": "pyreadstat"},
    "sklearn": {"scikit-learn": "sklearn"},
    "xgboost": {"xgboost": "xgboost"},
}


def lacks(extra: str) -> bool:
    """Whether this is the runtime, without that extra."""
    return IS_RUNTIME and not all(map(find_spec, EXTRAS[extra].values()))


def install_extras(extras: Iterable[str]) -> str:
    """The sentence that says how to add them."""
    return f"Run: pip install 'danetune-runtime[{','.join(sorted(set(extras)))}]'"


def require_extra(extra: str, purpose: str) -> None:
    """`purpose` is the subject of the message, as in "Reading a.sav"."""
    if lacks(extra):
        needed = " and ".join(EXTRAS[extra])
        raise InputError(
            f"{purpose} needs {needed}, which is not installed. {install_extras([extra])}"
        )


def require_full_package(purpose: str) -> None:
    if IS_RUNTIME:
        raise InputError(
            f"{purpose} needs the full package, and only danetune-runtime is installed. "
            "Run: pip install danetune"
        )
