"""What a user must know before shipping a run's model."""

from danetune.frozen import Frozen


class Caution(Frozen):
    """`code` is one of those in docs/reference/runs.md, and `message` names the cause."""

    code: str
    message: str
