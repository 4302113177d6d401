"""What a report says, against what the run folder holds."""

import json
import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest

from danetune.report.pages.figures import shortened
from danetune.runs.findings import Findings
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.schema import Column
from support.records import add_trials, block, chapter, journal_of, made_fit, page_of, rewrite
from support.runs import MARKUP, command, make_run, mixed_frame, saved


def words_of(html):
    """What a reader sees, without the charts."""
    return unescape(re.sub(r"<[^>]*>", " ", html[html.index("<main>") : html.index("</main>")]))


def test_the_recommendation_is_the_leaderboards_first_row_and_shows_the_danet(binary):
    board = pd.read_csv(binary / "leaderboard.csv", index_col="model")
    answer, best = page_of(journal_of(binary)).answer, board.iloc[0]
    assert re.fullmatch(rf"Ship the (compressed )?{best.name}( model)?", answer.headline, re.I)
    assert f"is {best.test:.4f}, with a 95% interval of {best.test_low:.4f} to" in answer.lead[0]
    cards = {card.name.lower(): card for card in answer.cards}
    assert cards["danet"].figures[0].value == f"{board.test['danet']:.4f}"
    assert "ONNX" in cards["danet"].remark


def with_the_danet_behind(run):
    journal = journal_of(run)
    read = journal.predictions

    def degraded(model):
        predictions = read(model)
        return (
            predictions | {"valid": predictions["valid"][::-1]}
            if "compression" in model.facts
            else predictions
        )

    journal.predictions = degraded
    return journal


def test_the_danets_speed_size_and_score_are_compared_with_the_best(binary):
    journal = with_the_danet_behind(binary)
    board = Leaderboard(journal)
    best, danet = (board.models()[name] for name in ("best", "danet"))
    sizes = {"bytes": best.bytes // 20, "rows_per_second": best.rows_per_second / 3}
    journal.fits[danet.fit.number] = danet.fit.replace(model=danet.model.model_copy(update=sizes))
    trade = page_of(journal).answer.lead[1].replace("\N{MULTIPLICATION SIGN}", "x")
    difference = abs(best.scores["test"] - danet.scores["test"])
    assert trade.startswith("The compressed DANet is 3.0x slower and 20x smaller. Its AUC is ")
    assert f" by {difference:.4f}, which is " in trade


def test_the_confusion_is_that_of_the_best_models_test_predictions(multiclass):
    rows = pd.read_parquet(multiclass / "scored.parquet").query("split == 'test'")
    expected = pd.crosstab(rows.target, rows["best.prediction"])
    chart = block(page_of(journal_of(multiclass)), "Confusion matrix")
    assert chart.layout["yaxis"]["ticktext"] == list(expected.index)
    assert [
        [int(n or 0) for n in row] for row in chart.traces[0]["text"]
    ] == expected.values.tolist()


def test_the_column_that_makes_the_label_matters_most(regression):
    columns = chapter(page_of(journal_of(regression)), "Columns")
    charts = [chart for chart in columns.blocks if chart.title in ("DANet", "LightGBM")]
    assert [chart.layout["yaxis"]["ticktext"][0] for chart in charts] == [MARKUP["column"]] * 2


def test_with_no_test_rows_it_warns_that_the_score_is_optimistic(regression):
    answer = page_of(journal_of(regression)).answer
    assert "validation rows used to choose it" in answer.lead[0]
    assert any("no test score" in note for note in answer.notes)


def test_the_columns_that_the_danet_never_reads_are_named(copied):
    journal = with_the_danet_behind(copied)
    key = Leaderboard(journal).models()["danet"].model.key
    (copied / "store" / key / "findings.json").write_text(
        Findings(unread=("noise",)).model_dump_json()
    )
    page = page_of(journal)
    assert "1 of the 5 columns" in block(page, "Columns that DANet does not use").caption
    assert [row[0].text for row in block(page, "Columns").rows if row[0].badge] == ["noise"]
    assert "There was no time to measure DANet." in chapter(page, "Columns").lead


def test_a_model_with_no_analysis_shows_its_familys_next_best_and_says_so(swept, monkeypatch):
    journal = journal_of(swept)
    best, read = Leaderboard(journal).leaders()[0], journal.findings
    monkeypatch.setattr(journal, "findings", lambda m: Findings() if m == best.model else read(m))
    assert "DANet's importances are from trial" in chapter(page_of(journal), "Columns").lead[1]


def test_a_heat_map_has_each_cells_mean_over_seeds(swept):
    cells = pd.read_csv(swept / "sweep.csv").pivot_table("valid", "width", "depth")
    chart = block(page_of(journal_of(swept)), "Depth by width, shortcut raw")
    np.testing.assert_allclose(chart.traces[0]["z"], cells)


def test_the_first_screen_names_the_table_and_its_leak(tmp_path):
    frame = mixed_frame(400)
    table = saved(frame.assign(refund=frame.label == "churned"), tmp_path / "train.csv")
    page = page_of(journal_of(make_run(tmp_path / "run", table)))
    assert page.title == f"{tmp_path.name}/train"
    assert "'refund' alone gives the target away" in page.answer.cautions[0]


def test_a_model_no_better_than_a_constant_is_not_recommended(tmp_path):
    frame = mixed_frame(300, "regression")
    valid = frame.assign(label=2000 - frame.label)
    answer = page_of(journal_of(make_run(tmp_path / "run", frame, valid=valid))).answer
    assert answer.headline.startswith("Do not ship")
    assert answer.cards[0].role != "Recommended"


def test_a_run_with_no_model_lists_its_failures_by_kind(copied):
    journal = journal_of(copied)
    causes = ["out of memory: 2.5 GB", "out of memory: 17 GB", "<b>\x1b[2J"]
    journal.fits = {n: made_fit(n, status="failed", cause=cause) for n, cause in enumerate(causes)}
    rows = [(row[1].text, row[3].text) for row in block(page_of(journal), "Failures").rows]
    assert rows == [("2", causes[0]), ("1", causes[2])]
    assert re.search(r"This run gave no model.*<b>\\x1b\[2J", words_of(rewrite(journal)), re.S)


def test_a_family_with_only_failed_trials_is_named_in_the_notes(binary):
    journal = journal_of(binary)
    journal.fits[9] = made_fit(9, family="catboost", status="failed")
    assert "no model from CatBoost" in " ".join(page_of(journal).answer.notes)


def test_a_run_that_has_only_begun_has_a_page(copied):
    journal = journal_of(copied)
    journal.note(status="running")
    journal.fits = {0: made_fit(0, None, started=None, steps=0, status="running")}
    assert "There is no model yet" in rewrite(journal)


def _grouped(frame):
    return frame.assign(label=(frame.label.rank() // 100), query=frame.index // 10)


@pytest.mark.parametrize(
    ("task", "change", "keys", "expected_text"),
    [
        ("binary", lambda f: f.assign(w=f.index % 3), {"weight": "w", "metric": "f1"}, "weights"),
        ("binary", lambda f: f.assign(label=f.x > 1.4), {}, "by predicted probability hold"),
        ("binary", lambda f: f, {"test": mixed_frame(9).assign(label="stayed")}, "No AUC can be"),
        ("regression", _grouped, {"group": "query", "metric": "ndcg@5"}, "model's NDCG@5 is"),
        ("regression", lambda f: f.assign(label=f.label * 1e-14), {}, "e\N{MINUS SIGN}13"),
        ("regression", lambda f: f, {"test": mixed_frame(1, "regression")}, "On 1 test row "),
        ("binary", lambda f: f, {"fixed": {"lightgbm": {"few": {"rounds": 3}}}}, "Comparison of"),
    ],
)
def test_unusual_runs_read_well(tmp_path, task, change, keys, expected_text):
    run = make_run(tmp_path / "run", change(mixed_frame(300, task)), **keys)
    text = words_of((run / "report.html").read_text())
    assert expected_text in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_thousands_of_trials_and_columns_and_100_classes_stay_under_10_mb(tmp_path):
    frame = mixed_frame(1500).assign(label=[f"class {n % 100}" for n in range(1500)])
    journal = journal_of(
        make_run(tmp_path / "run", frame, fixed={"lightgbm": {"a": {"rounds": 1}}})
    )
    wide = [Column(name=f"{'a long name ' * 5}{n}", kind="number") for n in range(20_000)]
    features = journal.table.features.model_copy(update={"columns": wide})
    journal.table = journal.table.model_copy(update={"features": features})
    html = rewrite(add_trials(journal, 5000))
    assert "5,001 trials" in html
    assert len(html.encode()) < 7e6
    figures = [json.loads(unescape(figure)) for figure in re.findall('data-figure="(.*?)"', html)]
    assert max(len(trace.get("x", ())) for figure in figures for trace in figure["data"]) <= 3000


def test_long_names_stay_apart_on_an_axis():
    names = [f"reading of the sensor number {n} on the second production line" for n in (1, 22)]
    short = shortened([*names, "age"])
    assert (len(set(short)), short[2]) == (3, "age")
    assert max(map(len, short)) <= 30


def test_the_page_holds_no_rows_target_prediction_or_cell(tmp_path):
    frame = mixed_frame(600, "regression")
    frame["label"] += np.random.default_rng(0).random(len(frame))
    frame["shop"] = [f"planted level {n % 40}" for n in frame.index]
    run = make_run(tmp_path / "run", frame, families="danet,lightgbm")
    page = unescape((run / "report.html").read_text().partition("</main>")[0])
    assert "planted level" not in page
    numbers = np.array(re.findall(r"-?\d+\.\d{3,}", page), float)
    scored = pd.read_parquet(run / "scored.parquet")
    for values in (frame.label, scored["best.prediction"]):
        assert not np.isclose(numbers[:, None], values.to_numpy(), rtol=2e-7, atol=0).any()


def test_the_error_charts_count_every_row_once(refined):
    journal = journal_of(refined)
    for title in ("Predicted against true", "Residuals", "Distribution of errors"):
        hovers = str(block(page_of(journal), title).traces[0]["hovertext"])
        assert sum(map(int, re.findall(r"(\d+) rows?:", hovers))) == journal.table.test_rows


def test_a_models_size_is_written_the_same_way_everywhere(refined, capfd, tmp_path):
    run = shutil.copytree(refined, tmp_path / "run")
    printed, page = command(capfd, "report", run).out, page_of(journal_of(run))
    sizes = pd.read_csv(run / "leaderboard.csv", index_col="model").bytes
    danet = page.answer.cards[1].figures[2].value
    assert danet == f"{sizes.danet / 1000:.3g} kB"
    table = chapter(page, "Models").blocks[0]
    (row,) = (row for row in table.rows if row[0].text == "DANet")
    assert row[table.columns.index("Size")].text == danet
    assert chapter(page, "Compression").blocks[0].rows[1][2].text == danet
    assert any(
        trace["hovertext"].endswith(danet) for trace in block(page, "Score against size").traces
    )
    for text in (printed, (run / "leaderboard.md").read_text()):
        assert re.search(rf"^\W*danet .* {danet}\W*$", text, re.MULTILINE)
