import pytest

from danet.oracle import ghost_sizes
from danetune.danet.ghost import PASS_ROWS, ghost_runs, passes


def sizes_of_runs(rows, ghost_batch):
    runs = ghost_runs(rows, ghost_batch)
    return [(run.stop - run.start) / ghosts for run, ghosts in runs for _ in range(ghosts)]


@pytest.mark.parametrize("ghost_batch", [16, 100, 256, PASS_ROWS + 88])
def test_passes_hold_the_ghost_batches_of_the_uncut_batch(ghost_batch):
    for rows in range(2, 3 * PASS_ROWS):
        cuts = passes(rows, ghost_batch)
        assert [cut.start for cut in cuts] + [rows] == [0] + [cut.stop for cut in cuts]
        lengths = [cut.stop - cut.start for cut in cuts]
        assert max(lengths) <= max(PASS_ROWS, ghost_batch) + 1
        in_passes = [size for length in lengths for size in sizes_of_runs(length, ghost_batch)]
        assert in_passes == sizes_of_runs(rows, ghost_batch) == ghost_sizes(rows, ghost_batch)


@pytest.mark.parametrize(
    ("rows", "sizes"), [(2, [2]), (257, [257]), (300, [256, 44]), (513, [256, 257])]
)
def test_a_remainder_stands_alone_unless_it_is_one_row(rows, sizes):
    assert sizes_of_runs(rows, 256) == sizes
