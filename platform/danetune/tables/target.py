"""The target: its task, and its classes in the user's own values."""

from danetune.frozen import Frozen
from danetune.settings import Task, Value


class Target(Frozen):
    """`classes` is sorted, and empty for regression. `positive` indexes it in a binary task."""

    name: str
    task: Task
    reason: str = ""
    classes: tuple[Value, ...] = ()
    positive: int | None = None
