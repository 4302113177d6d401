import pytest

from danetune.danet.ghost import FUSED_PASS_ROWS, ghosts, passes
from support.danet_oracle import ghost_sizes


def sizes(rows, ghost_batch):
    return [ghost.stop - ghost.start for ghost in ghosts(rows, ghost_batch)]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("ghost_batch", [100, 256, FUSED_PASS_ROWS + 88])
def test_passes_hold_the_ghost_batches_of_the_uncut_batch(ghost_batch, threads):
    for rows in range(2, 5 * FUSED_PASS_ROWS):
        cuts = passes(rows, ghost_batch, threads)
        assert [cut.start for cut in cuts] + [rows] == [0] + [cut.stop for cut in cuts]
        lengths = [cut.stop - cut.start for cut in cuts]
        assert max(lengths) <= max(threads**2 * FUSED_PASS_ROWS, ghost_batch) + 1
        in_passes = [size for length in lengths for size in sizes(length, ghost_batch)]
        assert in_passes == sizes(rows, ghost_batch) == ghost_sizes(rows, ghost_batch)


@pytest.mark.parametrize(
    ("rows", "expected"), [(2, [2]), (257, [257]), (300, [256, 44]), (513, [256, 257])]
)
def test_a_remainder_stands_alone_unless_it_is_one_row(rows, expected):
    assert sizes(rows, 256) == expected
