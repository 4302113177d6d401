"""One validated model of the settings, for the flags, a job's YAML and Python alike."""

from danetune.settings.configs import merge_settings, read_config, read_yaml
from danetune.settings.models import IN_MEMORY, Grid, ReadOptions, Settings, TableSettings
from danetune.settings.validation import make_settings, validated
from danetune.settings.values import ImportName, Preset, Shortcut, Task, Tracker, Value

__all__ = [
    "IN_MEMORY",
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
    "make_settings",
    "merge_settings",
    "read_config",
    "read_yaml",
    "validated",
]
