"""danetune beside AutoGluon, FLAML and default CatBoost, one at a time on the same cores.

PEER_PYTHON is the interpreter of an environment made from peer_requirements.txt. DATA has a
catalog.json of names, targets and tasks, and NAME/train.parquet and test.parquet for each. Each
result is a file in OUT, so the same command goes on where it was stopped.
"""

import argparse
import json
import shlex
from pathlib import Path

from measuring import measure
from summary import summarise
from tools import PEERS, Case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    parser.add_argument("--tables", nargs="+", help="default: all that have no group column")
    parser.add_argument(
        "--tools",
        nargs="+",
        choices=["danetune", *PEERS],
        default=["danetune", "autogluon-medium", "flaml", "catboost"],
    )
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for `danetune tune`")
    given = parser.parse_args()
    catalog = json.loads((given.data / "catalog.json").read_text())
    chosen = given.tables or [table["name"] for table in catalog if "group" not in table]
    given.out.mkdir(parents=True, exist_ok=True)
    rows, failures = [], []
    for table in (table for table in catalog if table["name"] in chosen):
        for tool in given.tools:
            budget = 0 if tool == "catboost" else given.budget
            model = given.out.resolve() / f"{table['name']}-{tool}-{budget}"
            result = model.with_suffix(".json")
            if not result.exists():
                case = Case(
                    str(given.data),
                    table["name"],
                    table["target"],
                    table["task"],
                    budget,
                    str(model),
                )
                try:
                    found = measure(tool, case, given.peer_python, given.flags)
                except ChildProcessError as error:
                    failures.append(f"{tool} failed on {case.table}: {error}")
                    print(failures[-1], flush=True)
                    continue
                result.write_text(json.dumps(found))
                print(*found, sep="\n", flush=True)
            rows += json.loads(result.read_text())
    if failures:
        raise SystemExit("\n".join(failures))
    print(summarise(rows))


if __name__ == "__main__":
    main()
