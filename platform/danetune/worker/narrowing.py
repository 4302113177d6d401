"""Find the widest net that keeps the bounds, before it is trained."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from danetune.families.contract import Family, FitJob, Params
from danetune.runs.bounds import Bounds, Footprint
from danetune.worker.footprints import measure_model

# The cause of a fit that no width would bring within the bounds starts with this.
TOO_LARGE = "even its narrowest net takes"
# The share of each bound to aim for, since the trained net and its refit are measured again.
_AIM = 0.9


class OverBoundsError(Exception):
    """Not even the narrowest net keeps the bounds."""


def widest_within(
    bounds: Bounds, family: Family, job: FitJob, narrower: Sequence[Params]
) -> Params:
    """The job's configuration, or the first of the `narrower` ones that is within the bounds.

    A configuration is measured after one batch. Training then only prunes it.
    """
    ladder = [job.params, *narrower]

    @cache
    def footprint(place: int) -> Footprint:
        params = ladder[place]
        probe = replace(job, params=params, device="cpu", deadline=None, teacher=None, work=1)
        fitted = family.fit_to_end(probe)
        return measure_model(
            job.fold.info, family, fitted.files, params, fitted.facts, bounds
        ).alone

    def share(place: int) -> float:
        return float(bounds.shares(footprint(place)).max())

    if share(0) <= _AIM:
        return job.params
    if share(last := len(ladder) - 1) > 1:
        raise OverBoundsError(f"{TOO_LARGE} {bounds.excess(footprint(last))}.")
    aim = _AIM if share(last) <= _AIM else 1
    return ladder[bisect_left(range(last), True, key=lambda place: share(place) <= aim)]
