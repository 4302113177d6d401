"""Keep today's formats in tests/formats/, for later versions to open.

    cd tests && python -m support.make_fixture

An archive has a run of every family on made-up rows, further rows, and what each of the run's
bundles predicts for them. A run holds a DANet's weights several times, which xz stores once.
A second DANet, of a trend, has the encoder's steps that the run's cannot have beside its own.
A second run is retrained, and has bounds.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import danetune
from danetune.bundles import manifest
from danetune.report.reporter import Reporter
from danetune.runs import records
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.goals import claims
from support.runs import make_run, mixed_frame, saved
from support.scheduled_runs import SMALL as SCHEDULED
from support.scheduled_runs import scheduled_retrain, scheduled_run

FIXTURES = Path(__file__).parents[1] / "formats"
KEPT = "run rows.csv expected.json trend trend.csv ranges ranges.csv retrained later.csv"
# report.html is megabytes of Plotly, and no version reads it.
LEFT_OUT = ("report.html", ".lock")
SMALL = {f"{net}.width": 8 for net in ("fcnn", "fcnn_l1", "tabm", "tabnet")} | {
    "danet.hidden": 8,
    "danet.features": 16,
    "danet.head_first": 16,
    "danet.head_second": 16,
    "netdnf.formulas": 4,
    "fcnn.periodic": 2,
    "fcnn.scaling": "quantile",
    "fcnn_l1.scaling": "standard",
    "node.trees": 8,
}


def every_kind(rows, seed):
    frame = mixed_frame(rows, seed=seed)
    days = pd.to_timedelta((100 * frame.x).round(), "D")
    # Large numbers are ranked, and many levels of few rows give a lookup table equal rows.
    till = ["main" if n < 40 else f"t{n % 72}" for n in frame.index]
    frame = frame.assign(stamp=20240101 + frame.index % 28, till=till)
    return frame.assign(day=pd.Timestamp("2024-01-01") + days, noise=frame.noise > 0)


def write_files():
    """Into the working directory. The run gets its table in memory, so it records no path."""
    make_run("run", every_kind(400, 0), families="all", set=SMALL, folds=2, refined=True)
    Journal(Folder.at("run")).tidy()
    rows = saved(every_kind(12, 1), Path("rows.csv"))
    models = {path.name: danetune.load(path) for path in sorted(Path("run/models").iterdir())}
    expected = {
        name: {
            "prediction": model.predict(rows).tolist(),
            "probabilities": model.predict_proba(rows).tolist(),
            "effects": model.explain(rows)[0].to_dict("list"),
        }
        for name, model in models.items()
    }
    Path("expected.json").write_text(json.dumps(expected))


def sales(rows, seed):
    """They grow with time, and depend on the pair of shop and product."""
    rng = np.random.default_rng(seed)
    shop, product = rng.integers(6, size=(2, rows))
    price, days = rng.normal(size=rows), np.arange(rows) + 1000 * seed
    units = 50 + 0.1 * days + 30 * ((shop + product) % 2) + 5 * price + rng.normal(size=rows)
    names = {"shop": [f"s{n}" for n in shop], "product": [f"p{n}" for n in product]}
    names["note"] = [
        f"Sold at a {'high' if p > 0 else 'low'} price, lot {n}." for n, p in enumerate(price)
    ]
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(names | {"day": day, "price": price, "label": units})


def write_trend():
    encoding = {"scaling": "standard", "periodic": 2, "embedding": 2, "one_hot": 2}
    sizes = {key: value for key, value in SMALL.items() if key.startswith("danet.")}
    overrides = sizes | {f"danet.{name}": value for name, value in encoding.items()}
    make_run("sales", sales(900, 0), families="danet", time="day", set=overrides)
    Path("sales/models/danet").rename("trend")
    rows = sales(12, 1)
    saved(rows.assign(predicted=danetune.load("trend").predict(rows)), Path("trend.csv"))


def write_ranges():
    """Models with quantiles, an exposure, a constraint and a log scale."""
    sizes = {key: value for key, value in SMALL.items() if key.startswith("danet.")}
    goals = {"quantiles": "0.1,0.5,0.9", "exposure": "years", "monotone": "x=+"}
    overrides = sizes | {"danet.link": "log_target", "lightgbm.link": "log"}
    families = "danet,lightgbm,xgboost"
    make_run("claims", claims(600), "y", families=families, set=overrides, **goals)
    rows = claims(12, 1)
    for name in families.split(","):
        Path("ranges").mkdir(exist_ok=True)
        model = danetune.load(Path("claims/models", name).rename(Path("ranges", name)))
        rows[[f"{name}_{level}" for level in model.quantiles_]] = model.predict_quantiles(rows)
    saved(rows, Path("ranges.csv"))


def write_retrained():
    """A run with a plan and with bounds. Its records have what was measured for them."""
    sizes = {key: value for key, value in SMALL.items() if key.startswith("danet.")}
    bounds = {"max_size": "1MB", "max_latency": "1s"}
    scheduled_run("searched", mixed_frame(400), set=SCHEDULED | sizes, folds=2, **bounds)
    with (
        patch("danetune.api.retraining.lasting_location", return_value="searched"),
        patch("danetune.search.plan.lasting_location", return_value="searched"),
    ):
        board = scheduled_retrain("searched", mixed_frame(400, seed=1), "retrained")
    Reporter(Folder.at("retrained"), [board]).write()
    rows = mixed_frame(400, seed=2)
    saved(rows.assign(p=danetune.load("retrained").predict_proba(rows)[:, 0]), Path("later.csv"))


def anonymous(entry):
    bare = entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
    return None if entry.name.endswith(LEFT_OUT) else bare


def main():
    name = f"run{records.FORMAT_VERSION}-bundle{manifest.FORMAT_VERSION}.tar.xz"
    if (path := FIXTURES.absolute() / name).exists():
        raise SystemExit(f"{path} exists. Users have files like it, so raise a format's version.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files()
        write_trend()
        write_ranges()
        write_retrained()
        with tarfile.open(path, "x:xz") as archive:
            for own in KEPT.split():
                archive.add(own, filter=anonymous)
    print(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
