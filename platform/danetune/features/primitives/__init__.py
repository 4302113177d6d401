"""The few operations that every encoder compiles to. `forms` says what a new one must have."""

from danetune.features.primitives.bags import Project
from danetune.features.primitives.codes import Cap, Cross, Gather, OneHot, Recode
from danetune.features.primitives.dates import DateParts
from danetune.features.primitives.forms import Pick
from danetune.features.primitives.periodic import Periodic
from danetune.features.primitives.scaling import (
    Clip,
    FillMissing,
    Interpolate,
    IsMissing,
    Scale,
    SmoothClip,
)

__all__ = [
    "Cap",
    "Clip",
    "Cross",
    "DateParts",
    "FillMissing",
    "Gather",
    "Interpolate",
    "IsMissing",
    "OneHot",
    "Periodic",
    "Pick",
    "Primitive",
    "Project",
    "Recode",
    "Scale",
    "SmoothClip",
]

Primitive = (
    Cap
    | Clip
    | Cross
    | DateParts
    | FillMissing
    | Gather
    | Interpolate
    | IsMissing
    | OneHot
    | Periodic
    | Pick
    | Project
    | Recode
    | Scale
    | SmoothClip
)
