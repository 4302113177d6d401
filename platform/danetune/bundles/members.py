"""Load a bundle's members, and refuse any whose files do not fit the manifest."""

from importlib import import_module

import numpy as np
import pyarrow as pa

from danetune.bundles.manifest import Manifest, Member
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Family, Files, Predictor
from danetune.installation import EXTRAS, IS_RUNTIME, install_extras, lacks
from danetune.tables.schema import Schema
from danetune.tables.wording import listed


def load_member(manifest: Manifest, member: Member, files: Files, threads: int) -> Predictor:
    """Checksums do not cover a manifest that was edited, so the member is tried on one row."""
    family, target = find_family(member.predictor), manifest.target
    if IS_RUNTIME:
        _require_extras(manifest)
        _require_loadable(family)
    try:
        predictor = family.load(files, target, threads)
        predicted = predictor(_blank_row(manifest.features))
        if predicted.shape != target.shape(1):
            raise ValueError(f"it gives {predicted.size} outputs, not {target.outputs}")
    except (ImportError, MemoryError, OSError, Warning):  # not a sign of a damaged model
        raise
    except Exception as error:  # each learner has errors of its own
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"The model is damaged: its {family.name} files do not fit its manifest "
            f"({type(error).__name__}: {cause})."
        ) from error
    return predictor


def _require_extras(manifest: Manifest) -> None:
    """Those of all the members, so that one command installs all that is missing."""
    families = map(find_family, sorted({member.predictor for member in manifest.members}))
    if missing := {own.name: own.extra for own in families if own.extra and lacks(own.extra)}:
        raise InputError(
            f"This model has members whose libraries are not installed: {listed(missing, 20)}. "
            f"{install_extras(missing.values())}"
        )


def _require_loadable(family: Family) -> None:
    """A small image often lacks a system library that a learner links to."""
    for package, module in EXTRAS[family.extra].items() if family.extra else ():
        try:
            import_module(module)
        except Exception as error:  # XGBoost has an error of its own for this
            from danetune.families.probe import install_advice

            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"This model needs {package}, which cannot be loaded: {cause}. "
                f"{install_advice(package, cause)}"
            ) from error


def _blank_row(schema: Schema) -> pa.Table:
    level, number = pa.array([""]).dictionary_encode(), pa.array([np.nan])
    return pa.table({c.name: level if c.kind == "category" else number for c in schema.columns})
