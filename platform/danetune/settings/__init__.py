"""One validated model of the settings, for the flags, a job's YAML and Python alike."""

from danetune.settings.configs import merge_settings, read_config, read_yaml
from danetune.settings.metric_names import (
    is_custom,
    is_scorer,
    metric_name,
    needs_python,
    unwrapped,
)
from danetune.settings.models import (
    IN_MEMORY,
    RETRAIN_KEYS,
    Decision,
    Grid,
    ReadOptions,
    Settings,
    TableSettings,
)
from danetune.settings.validation import make_settings, validated
from danetune.settings.values import ImportName, Preset, Shortcut, Task, Tracker, Value

__all__ = [
    "IN_MEMORY",
    "RETRAIN_KEYS",
    "Decision",
    "Grid",
    "ImportName",
    "Preset",
    "ReadOptions",
    "Settings",
    "Shortcut",
    "TableSettings",
    "Task",
    "Tracker",
    "Value",
    "is_custom",
    "is_scorer",
    "make_settings",
    "merge_settings",
    "metric_name",
    "needs_python",
    "read_config",
    "read_yaml",
    "unwrapped",
    "validated",
]
