"""The DANet as it was trained, and as it is shipped."""

import numpy as np

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Chapter, Item, Table


def compression(subject: Subject) -> Chapter | None:
    if not (subject.primary and (facts := subject.primary.model.facts.get("compression"))):
        return None
    # The model's size also counts its encoders, which are taken to be the same in both.
    size = subject.primary.bytes
    facts = facts | {"size_after": size}
    facts["size_before"] = size + facts["bytes_before"] - facts["bytes_after"]
    rows = []
    for name, key, write in (
        ("Operations to predict one row", "operations", "{:,}".format),
        ("Size", "size", formatting.size),
        ("Inputs, after the columns are encoded", "inputs", "{:,}".format),
    ):
        before, after = facts[f"{key}_before"], facts[f"{key}_after"]
        sizes = [Item(write(amount), amount) for amount in (before, after)]
        rows.append([Item(name), *sizes, formatting.share(after / before)])
    saved = 1 - facts["operations_after"] / facts["operations_before"]
    change = np.format_float_positional(facts["largest_difference"], 1, fractional=False, trim="-")
    lead = [
        "After training, the DANet's masks and batch norms are folded into its weights, and "
        f"features that no mask uses are pruned. That saves {saved:.0%} of its operations. On "
        f"{facts['checked_rows']:,} validation rows, the largest change in a prediction was "
        f"{change}."
    ]
    table = Table("", "", ["Measure", "As trained", "Compressed", "What remains"], rows)
    return Chapter("Compression", "What compression saved", lead, [table])
