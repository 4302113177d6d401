"""Imported by each worker of an embedded Ray as it starts, while the driver is still busy."""

import gc
import sys
from importlib import import_module

# Imports create little garbage, yet the collector takes a fifth of their time.
gc.disable()
try:
    import_module("danetune.cluster.trainable")
    # These would spend seconds importing sklearn for estimator classes, which no fit uses.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    for name in ("lightgbm", "xgboost"):
        import_module(name)
finally:
    sys.modules.pop("sklearn", None)
    gc.freeze()
    gc.enable()
