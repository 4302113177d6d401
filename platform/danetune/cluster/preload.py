"""Imported by each worker of an embedded Ray as it starts, while the driver is still busy."""

import gc
import sys
from contextlib import suppress
from importlib import import_module

# Imports create little garbage, yet the collector takes a fifth of their time.
gc.disable()
try:
    import_module("danetune.cluster.trainable")
    # These would spend seconds importing sklearn for estimator classes, which no fit uses.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    clash = import_module("danetune.cluster.openmp").runtimes_clash()
    for name in () if clash else ("lightgbm", "xgboost"):
        # Ray ends a worker on any error but ImportError. The driver reports the library.
        with suppress(Exception):
            import_module(name)
finally:
    sys.modules.pop("sklearn", None)
    gc.freeze()
    gc.enable()
