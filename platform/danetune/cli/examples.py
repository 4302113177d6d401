"""The examples at the foot of each command's help. A test parses every one."""

# By command, with "" for `danetune` itself: what each example does, and its arguments.
EXAMPLES = {
    "": {
        "Try it on a table that comes with scikit-learn": (
            "tune sklearn:wine --target target --budget 1m --out runs/wine"
        ),
        "Use the best model": "predict runs/wine sklearn:wine",
    },
    "tune": {
        "Search for ten minutes": "tune churn.csv --target churn --budget 10m --out runs/churn",
        "Validate on the latest rows": "tune sales.parquet --target units --time week --metric mae",
        "Choose a threshold by cost": "tune loans.csv --target default --costs fn=5,fp=1",
        "Fix a parameter": "tune churn.csv --target churn --set danet.depth=8",
        "Distil your own estimator": "tune churn.csv --target churn --teacher my_models:forest",
        "Run a job of several tables on a cluster": "tune --config job.yaml --address auto",
    },
    "sweep": {
        "Try three depths, with three seeds each": (
            "sweep churn.csv --target churn --depth 2,8,20 --seeds 3"
        ),
        "Try it with and without a shortcut": "sweep churn.csv --target churn --shortcut raw,none",
    },
    "resume": {
        "Continue with the remaining budget": "resume runs/churn",
        "Search for half an hour more": "resume runs/churn --budget 30m",
        "Add a depth to a sweep, and have five seeds": "resume runs/grid --depth 32 --seeds 5",
    },
    "export": {"Make a bundle of one trial": "export runs/churn --trial 12 --out bundles/churn"},
    "predict": {
        "Use a run's best model": "predict runs/churn new.csv --id customer --out scores.csv",
        "Use its DANet, with three reasons a row": (
            "predict runs/churn/models/danet new.csv --explain 3"
        ),
        "Give the reasons for a refusal": "predict runs/loans new.csv --explain 3 --adverse",
    },
    "evaluate": {
        "Score a later month": "evaluate runs/churn march.csv",
        "Score each region too": "evaluate runs/churn march.csv --by region",
    },
    "drift": {
        "Check this month's rows": "drift runs/churn march.csv",
        "Fail a scheduled job on drift": "drift runs/churn march.csv --csv --check",
    },
    "compare": {
        "See whether a new model is better": "compare runs/churn runs/churn-march april.csv",
        "Decide by another metric": "compare runs/churn runs/churn-march april.csv --metric f1",
    },
    "inspect": {
        "See the columns, the task and the split": "inspect churn.csv --target churn",
        "Read a sheet whose header is its third row": "inspect book.xlsx --sheet 2026 --header 3",
    },
    "report": {"Bring a run's files up to date": "report runs/churn"},
}


def examples(command: str) -> str:
    shown = (f"{purpose}:\n  danetune {line}" for purpose, line in EXAMPLES[command].items())
    return "\n\n".join(shown)
