"""The flags that several commands share. Each is a setting of the same name, validated there."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])


@dataclass(frozen=True)
class Flag:
    """A flag with no `metavar` is a switch. `many` lets it be given several times."""

    name: str
    metavar: str | None
    help: str
    many: bool = False
    spelling: str | None = None

    def parameter(self, panel: str) -> inspect.Parameter:
        spelling = self.spelling or f"--{self.name.replace('_', '-')}"
        option = typer.Option(
            spelling,
            metavar=self.metavar,
            help=self.help,
            rich_help_panel=panel,
            show_default=False,
        )
        kind: Any = list[str] if self.many else str if self.metavar else bool
        return inspect.Parameter(
            self.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, option],
        )


READING = (
    Flag("encoding", "NAME", "A text file's encoding, if it is not UTF-8."),
    Flag("separator", "CHAR", "What separates the cells of a text file."),
    Flag("decimal", ".|,", "The decimal mark."),
    Flag("header", "ROW|none", "The row that names the columns, counted from 1."),
    Flag("sheet", "NAME", "The sheet of a workbook."),
    Flag("day_first", None, "How to read 01/02/2026.", spelling="--day-first/--month-first"),
    Flag("timezone", "ZONE", "The zone of times that are written with none, as in Europe/Paris."),
)
TABLE = (
    Flag("data", "FOLDER", "The base folder for relative paths of tables."),
    Flag("target", "COL", "The column to predict."),
    Flag("task", "TASK", "binary, multiclass or regression. Guessed if not given."),
    Flag("metric", "NAME", "Such as auc, log_loss, f1, rmse, mae or mape, or MODULE:FUNCTION."),
    Flag("valid", "FILE", "Validation rows, in place of a fifth of the table."),
    Flag("test", "FILE", "Test rows for the final scores, in place of a holdout."),
    Flag("holdout", "FRACTION", "The share of rows to test on. Default: 0.1. 0 for none."),
    Flag("holdout_last", "ROWS", "Test on the file's last rows, in place of a share."),
    Flag("max_rows", "N", "Sample the training, validation and test rows down to this many each."),
    Flag("max_valid_rows", "N", "The limit on a fold's validation rows. Default: 20,000."),
    Flag("folds", "N", "Cross-validation folds for bagging. Default: 5. 1 for one split."),
    Flag("group", "COL", "Rows that share this value stay on one side of every split."),
    Flag("time", "COL", "Validate and test on the latest rows by this column."),
    Flag("weight", "COL", "Each row's weight, in training and in scoring."),
    Flag("categorical", "COLS", "Columns to treat as categories, such as codes.", many=True),
    Flag("text", "COLS", "Columns to read as text, beside those that are found.", many=True),
    Flag("ignore", "COLS", "Columns to leave out.", many=True),
    Flag("positive", "LABEL", "The positive class, if it is not the rarer one."),
    Flag("keep_outliers", None, "Train on extreme target values as they are."),
    Flag("quantiles", "0.1,0.5,0.9", "Also predict these quantiles of a number."),
    Flag("exposure", "COL", "The time or size that a count or an amount is proportional to."),
    Flag("costs", "fn=5,fp=1", "What a false negative and a false positive cost."),
    Flag("monotone", "COL=+,COL=-", "The prediction only rises (+) or falls (-) with these.", True),
    Flag("seed", "N", "Seeds the splits, the search and the fits."),
)
BOUNDS = (
    Flag("max_size", "20MB|none", "The most that all the files of a delivered bundle may take."),
    Flag("max_latency", "5ms|none", "The most that one row may take: in Python, on one core."),
)
SEARCH = (
    Flag("config", "JOB.yaml", "These settings as YAML, for one table or many. Flags override it."),
    Flag("budget", "90s|10m|2h", "Wall-clock time. A search takes 5m unless --trials is given."),
    Flag("trials", "N", "How many trials a table gets, over all families."),
    Flag("trials_per_family", "N", "How many trials each searched family gets on a table."),
    Flag("seeds", "N", "Seeds for each family's best, fixed configuration or sweep cell."),
    Flag("asha", None, "Stop poor trials early. Default: on.", spelling="--asha/--no-asha"),
    Flag(
        "refine",
        None,
        "Follow the search with more folds, a distilled DANet and refits. Default: on.",
        spelling="--refine/--no-refine",
    ),
    *BOUNDS,
    Flag("keep_training_data", None, "Let models/ hold training rows and rare levels."),
    Flag("teacher", "MODULE:CLASS", "A scikit-learn style estimator that teaches the DANet."),
    Flag("families", "NAMES", "Such as danet,xgboost,catboost,lightgbm, or all."),
    Flag("preset", "NAME", "default, or paper for the DANet paper's recipe and spaces."),
    Flag("search_spaces", "FOLDER", "FAMILY.yaml files that replace the shipped spaces."),
    Flag("set", "FAMILY.PARAMETER=VALUE", "Fix a parameter, or give it choices.", many=True),
    Flag("warm_start", "RUN", "Try an earlier run's best configurations first."),
    Flag("out", "RUN", "The run folder, local or s3://. It may hold {date}."),
    Flag("resume", None, "If --out holds a run, resume it."),
    Flag("log_to", "tensorboard,mlflow", "Also send curves, parameters and scores there."),
)
ADDRESS = Flag("address", "RAY", "auto, or the head's HOST:PORT. Without it, Ray is embedded.")
CLUSTER = (
    Flag("gpus_per_trial", "FRACTION", "Chosen from each family's memory if not given."),
    Flag("cpus_per_trial", "N", "The threads of each trial."),
    Flag("max_concurrent", "N", "The limit on trials that run at once."),
    ADDRESS,
)
GRID = (
    Flag("depth", "2,8,20,32", "Layers on the main path."),
    Flag("width", "1,5,8", "Groups in a layer: the paper's K."),
    Flag("shortcut", "raw,none", "Any of raw, residual, dense and none."),
)
RESUME = (
    Flag("budget", "MORE", "Time for this command, in place of what the run has left."),
    Flag("trials", "TOTAL", "How many trials the run should have in all."),
    *BOUNDS,
    Flag("teacher", "MODULE:CLASS", "The run's teacher, which must be named again."),
    Flag("metric", "MODULE:FUNCTION", "A metric of your own, which must be named again.", True),
    ADDRESS,
)
RETRAIN = (
    *(flag for flag in SEARCH if flag.name in ("out", "resume", "keep_training_data", "log_to")),
    *(flag for flag in TABLE if flag.name in ("valid", "test")),
    Flag("holdout", "FRACTION", "The share of rows to test on. Default: the run's."),
    Flag("seed", "N", "Seeds the splits and the fits. Default: the run's."),
    Flag("budget", "90s|10m|2h", "A limit on the wall-clock time. Default: none."),
    *(flag for flag in RESUME if flag.name in ("teacher", "metric")),
    *BOUNDS,
)
WIDEN = (
    Flag("depth", "20,32", "Depths to add to the grid."),
    Flag("width", "5,8", "Widths to add to the grid."),
    Flag("shortcut", "raw,none", "Shortcuts to add to the grid."),
    Flag("seeds", "TOTAL", "How many seeds each cell should have in all."),
)
DECISION = (
    Flag("threshold", "P", "Predict the positive class from this probability up, for this call."),
    Flag("positive", "LABEL", "The positive class, in place of the run's."),
)
COSTS = (Flag("costs", "fn=5,fp=1", "Score by these costs of errors. The threshold stays."),)
MOVED = tuple(
    Flag(name, "FILE", f"The run's {rows}, if they have moved and the trial is fitted again.")
    for name, rows in {"table": "rows", "valid": "validation rows", "test": "test rows"}.items()
)


def with_flags(**panels: tuple[Flag, ...]) -> Callable[[Command], Command]:
    """Show Typer these flags in place of a command's `**flags`."""

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        declared = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [flag.parameter(panel) for panel, flags in panels.items() for flag in flags]
        vars(command)["__signature__"] = signature.replace(parameters=[*declared, *added])
        command.__annotations__ = {p.name: p.annotation for p in [*declared, *added]}
        return command

    return add
