"""The probe's process: `child.py GPU_COUNT QUESTION...`, where a question is a package or `gpus`.

It is run by its path and imports nothing of danetune's, which would double its time.
"""

import json
import os
import re
import sys
import threading
import warnings
from importlib import import_module
from typing import Any


def import_package(package: str) -> None:
    if package == "scikit-learn":
        sys.modules.pop("sklearn", None)
        import_module("sklearn.ensemble")
    else:
        # The boosters would spend seconds importing it, for estimator classes that no fit uses.
        sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
        import_module(package)


class _Loaded(BaseException):
    """Torch's native code is in place."""


def load_torch() -> None:
    """Import torch only as far as its native code, which is the part that a machine can fail."""

    def stop(event: str, _: object) -> None:
        if event == "import" and "torch._C" in sys.modules:
            raise _Loaded

    sys.addaudithook(stop)
    try:
        import_module("torch")
    except _Loaded:
        return


def check_gpus(count: int) -> dict[str, Any]:
    """Run a kernel and a matrix product on one GPU of each model. Raises if that fails."""
    import torch

    if not (torch.version.cuda or torch.version.hip):
        raise RuntimeError(f"torch {torch.__version__} was built without CUDA")
    # Where `is_available` would only return False, this raises the cause, such as an old driver.
    torch.cuda.init()
    devices: list[tuple[str, int]] = []
    for index in range(min(count, torch.cuda.device_count())):
        card = torch.cuda.get_device_properties(index)
        if card.name not in dict(devices):
            try:
                ones = torch.ones(8, 8, device=f"cuda:{index}")
                (ones @ ones).sum().item()
            except RuntimeError as error:
                cause = str(error).strip().partition("\n")[0]
                raise RuntimeError(
                    f"torch {torch.__version__} cannot run on the {card.name}: {cause}"
                ) from error
        devices.append((card.name, card.total_memory))
    return {"devices": devices, "rocm": bool(torch.version.hip)}


def answer(question: str, gpus: int) -> dict[str, Any]:
    try:
        if question == "gpus":
            if sys.platform == "darwin":
                return {"error": "danetune does not train on Apple's GPUs"}
            return check_gpus(gpus)
        if question == "torch" and (not gpus or sys.platform == "darwin"):
            load_torch()
        else:
            import_package(question)
    except Exception as error:
        # XGBoost lists every library that could be missing, and only then the one that is.
        text = re.sub(r"(?s).*Error message\(s\):", "", str(error))
        return {"error": " ".join(text.split())[:300].rstrip(".") or type(error).__name__}
    return {}


def exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    # On Windows, a thread that reads the input would block the loading of libraries.
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    # What a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for asked in sys.argv[2:]:
        print(json.dumps(answer(asked, int(sys.argv[1]))), file=answers, flush=True)
    os._exit(0)
