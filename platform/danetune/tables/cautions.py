"""What a user must know before shipping a run's model."""

from danetune.frozen import Frozen

# The test rows of a retrained run may have helped an earlier search to choose.
REUSED_ROWS = "reused_rows"


class Caution(Frozen):
    """`code` is one of those in docs/reference/runs.md, and `message` names the cause."""

    code: str
    message: str
