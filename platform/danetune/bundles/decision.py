"""A binary model's positive class, threshold and costs, as one call overrides them."""

from danetune.bundles.manifest import Bundle, Manifest
from danetune.bundles.scorer import Scorer
from danetune.settings import Decision
from danetune.tables.target import Costs


def with_decision(manifest: Manifest, decision: Decision) -> Manifest:
    """Naming the other class as positive changes no prediction, only what is said of it."""
    target, threshold = manifest.target, manifest.output.threshold
    if decision.positive is not None:
        target = target.with_positive(decision.positive, f"The target {target.name!r}")
    if target.positive != manifest.target.positive:
        threshold = None if threshold is None else 1 - threshold
        costs = target.costs and Costs(fn=target.costs.fp, fp=target.costs.fn)
        target = target.model_copy(update={"costs": costs})
    if decision.threshold is not None:
        target.require_positive("--threshold")
        threshold = decision.threshold
    if decision.costs:
        target.require_positive("--costs")
        target = target.model_copy(update={"costs": Costs(**decision.costs)})
    output = manifest.output.model_copy(update={"threshold": threshold})
    return manifest.model_copy(update={"target": target, "output": output})


def deciding_scorer(bundle: Bundle, decision: Decision, threads: int | None = None) -> Scorer:
    """Its members are loaded as they were saved, and only then is the decision applied."""
    scorer = Scorer(*bundle, threads)
    scorer.manifest = with_decision(scorer.manifest, decision)
    return scorer
