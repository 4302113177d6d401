"""Load a bundle's members, and refuse any whose files do not fit the manifest."""

import numpy as np
import pyarrow as pa

from danetune.bundles.manifest import Manifest, Member
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Files, Predictor
from danetune.tables.schema import Schema


def load_member(manifest: Manifest, member: Member, files: Files, threads: int) -> Predictor:
    """Checksums do not cover a manifest that was edited, so the member is tried on one row."""
    family, target = find_family(member.predictor), manifest.target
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


def _blank_row(schema: Schema) -> pa.Table:
    level, number = pa.array([""]).dictionary_encode(), pa.array([np.nan])
    return pa.table({c.name: level if c.kind == "category" else number for c in schema.columns})
