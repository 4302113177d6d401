"""The toy with DANet's parameters, so that TPE can be timed on a space of real size."""

import math
from dataclasses import replace

from danetune.families.toy import FAMILY as TOY

from danetune.families.danet.params import DANetParams


def fit(job, on_step):
    distance = abs(math.log(job.params["learning_rate"] / 0.01)) + abs(job.params["depth"] - 8) / 8
    TOY.fit(replace(job, params={"quality": 1 / (1 + distance)}), on_step)


FAMILY = replace(TOY, name="widetoy", params=DANetParams, fit=fit)
