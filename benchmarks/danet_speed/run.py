"""DANet's speed beside a release's and two peers', what pruning saves, and the kernels' error.

PEER_PYTHON is the interpreter of an environment made from peer_requirements.txt. DATA has a
catalog.json of names, targets and tasks, and NAME/train.parquet and test.parquet for each.
"""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

import fits
import gpu
import rates
import shipped
from instructions import AVX2_ONLY
from networks import PEERS

PARTS = {"cpu": ("shipped", "rates", "pruning", "errors"), "cuda": ("sharing", "student")}


def measure(part: str, given: argparse.Namespace) -> Iterable[dict[str, str]]:
    if part == "sharing":
        return gpu.sharing(given.data, given.peer_python, given.peers)
    if part == "student":
        return gpu.student(given.data, given.seeds)
    if part == "shipped":
        adult = fits.Table.named(given.data, "adult")
        return shipped.beside_release(adult, given.release, given.batches, given.seeds)
    if part == "rates":
        covtype = fits.Table.named(given.data, "covtype")
        return rates.beside_peers(covtype, given.peer_python, given.peers, given.cases)
    row = fits.pruning if part == "pruning" else fits.errors
    return (row(fits.Table.named(given.data, name)) for name in given.tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", choices=PARTS, default="cpu")
    parser.add_argument(
        "--only",
        choices=sum(PARTS.values(), ()),
        action="append",
        help="default: all of the device's",
    )
    parser.add_argument("--avx2", action="store_true", help="time every side without AVX-512")
    parser.add_argument("--release", type=Path, help="shipped: the checkout to compare with")
    parser.add_argument("--batches", nargs="+", type=int, default=[512, 256], help="shipped")
    parser.add_argument("--seeds", type=int, default=3, help="shipped, student: at least 2")
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=list(PEERS), help="rates, sharing"
    )
    parser.add_argument("--cases", nargs="+", choices=rates.CASES, metavar="CASE", help="rates")
    parser.add_argument("--tables", nargs="+", default=["letter", "california_housing", "adult"])
    given = parser.parse_args()
    parts = given.only or [
        part for part in PARTS[given.device] if given.release or part != "shipped"
    ]
    if "shipped" in parts and not (given.release and given.seeds > 1):
        parser.error("the part 'shipped' needs --release CHECKOUT, and at least 2 seeds")
    if given.avx2:
        os.environ.update(AVX2_ONLY)
    print(rates.machine())
    for part in parts:
        for number, row in enumerate(measure(part, given)):
            if not number:
                print("\n|", " | ".join(row), "|\n|" + " --- |" * len(row))
            print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
