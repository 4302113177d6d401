import numpy as np

import danetune
from support.runs import command, make_run, mixed_frame, saved


def test_a_blank_row_keeps_its_place_in_the_predictions(tmp_path, capfd):
    run = make_run(tmp_path / "run", mixed_frame())
    full = saved(mixed_frame(6, seed=1), tmp_path / "full.csv")
    lines = full.read_text().splitlines()
    lines[3] = "," * lines[0].count(",")
    (gappy := tmp_path / "gappy.csv").write_text("\n".join(lines))
    before, after = map(danetune.load(run).predict_proba, (full, gappy))
    np.testing.assert_array_equal(np.delete(after, 2, axis=0), np.delete(before, 2, axis=0))
    assert command(capfd, "predict", run, gappy, "--out", tmp_path / "out.csv").status == 0
    assert len((tmp_path / "out.csv").read_text().splitlines()) == len(lines)
