"""Decode what the boosters' own files store."""

import json
import tempfile
from pathlib import Path

import catboost
import numpy as np
import xgboost


def thresholds(name, content):
    """Of a booster's file, as float32. XGBoost's leaves are among them."""
    if name.endswith(".cbm"):
        borders = catboost.CatBoost().load_model(blob=content).get_borders()
        return np.concatenate([[], *borders.values()]).astype(np.float32)
    if name.endswith(".ubj"):
        saved = json.loads(xgboost.Booster(model_file=bytearray(content)).save_raw("json"))
        trees = saved["learner"]["gradient_booster"]["model"]["trees"]
        return np.concatenate([tree["split_conditions"] for tree in trees]).astype(np.float32)
    lines = [line for line in content.decode().splitlines() if line.startswith("threshold=")]
    return np.array(" ".join(line.split("=")[1] for line in lines).split(), np.float32)


def counter_rows(content):
    """How many training rows each entry of a CatBoost model's counters stands for."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        catboost.CatBoost().load_model(blob=content).save_model(path, "json")
        tables = (json.loads(path.read_text()).get("ctr_data") or {}).values()
    # Each entry is a hash, then its counts.
    entries = [np.reshape(table["hash_map"], (-1, table["hash_stride"])) for table in tables]
    totals = np.concatenate([[], *(each[:, 1:].astype(int).sum(axis=1) for each in entries)])
    return totals[totals > 0]
