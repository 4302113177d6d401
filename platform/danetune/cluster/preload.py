"""What each worker of an embedded Ray imports as it starts, while the driver is still busy."""

import gc
import sys
from importlib import import_module

# Imports make no garbage, and looking for it takes a fifth of their time.
gc.disable()
try:
    import_module("danetune.cluster.trainable")
    # For their estimator classes, which no fit uses, these would take seconds to import sklearn.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    for name in ("lightgbm", "xgboost"):
        import_module(name)
finally:
    sys.modules.pop("sklearn", None)
    gc.freeze()
    gc.enable()
