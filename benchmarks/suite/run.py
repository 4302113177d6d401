"""Compare danetune with AutoGluon, FLAML and default CatBoost, one at a time on the same cores.

PEER_PYTHON is the interpreter of an environment made from peer_requirements.txt. DATA has a
catalog.json of names, targets and tasks, and NAME/train.parquet and test.parquet for each. Each
result is a file in OUT, so running the same command again resumes.

A tool that crashes or times out on a table is listed as failed, and the suite goes on. On a resume,
a crash is tried again, and a timeout only if the new timeout is longer.
"""

import argparse
import json
import shlex
from pathlib import Path

from measuring import StepTimeoutError, measure
from summary import summarise
from tools import PEERS, Case

_NO_BUDGET_TIMEOUT = 3600


def default_timeout(budget: int) -> float:
    """In seconds. Long enough for a tool's start-up and overrun, so that only a hang reaches it."""
    return 5 * budget + 300 if budget else _NO_BUDGET_TIMEOUT


def results_of(
    tool: str, case: Case, peer_python: str, flags: list[str], timeout: float
) -> list[dict[str, object]]:
    """From an earlier run's files, or else measured. Raises ChildProcessError if the tool fails."""
    result, timed_out = Path(f"{case.model}.json"), Path(f"{case.model}.timeout")
    if not result.exists():
        if timed_out.exists() and (seconds := float(timed_out.read_text())) >= timeout:
            raise StepTimeoutError(f"timed out after {seconds:g} s; delete {timed_out} to retry")
        timed_out.unlink(missing_ok=True)
        try:
            rows = measure(tool, case, peer_python, flags, timeout)
        except StepTimeoutError:
            timed_out.write_text(str(timeout))
            raise
        result.write_text(json.dumps(rows))
        print(*rows, sep="\n", flush=True)
    return json.loads(result.read_text())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    parser.add_argument(
        "--timeout",
        type=float,
        help="seconds after which a fit or score step is killed. Default: 5 * budget + 300, "
        f"and {_NO_BUDGET_TIMEOUT} for CatBoost, which has no budget",
    )
    parser.add_argument("--tables", nargs="+", help="default: all that have no group column")
    parser.add_argument(
        "--tools",
        nargs="+",
        choices=["danetune", *PEERS],
        default=["danetune", "autogluon-medium", "flaml", "catboost"],
    )
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for `danetune tune`")
    args = parser.parse_args()
    if args.timeout is not None and not args.timeout > 0:
        parser.error("--timeout must be above 0")
    return args


def main() -> None:
    args = parse_arguments()
    catalog = json.loads((args.data / "catalog.json").read_text())
    chosen = args.tables or [table["name"] for table in catalog if "group" not in table]
    args.out.mkdir(parents=True, exist_ok=True)
    rows, failures = [], []
    for table in (table for table in catalog if table["name"] in chosen):
        for tool in args.tools:
            name, budget = table["name"], 0 if tool == "catboost" else args.budget
            model = args.out.resolve() / f"{name}-{tool}-{budget}"
            case = Case(str(args.data), name, table["target"], table["task"], budget, str(model))
            timeout = args.timeout or default_timeout(budget)
            try:
                rows += results_of(tool, case, args.peer_python, args.flags, timeout)
            except ChildProcessError as error:
                failures.append(f"{tool} failed on {name}: {error}")
                print(failures[-1], flush=True)
    if rows:
        print(summarise(rows))
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
