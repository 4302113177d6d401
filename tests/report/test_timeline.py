import pytest

from danetune.report.chapters.subject import Subject
from danetune.report.chapters.timeline import Timeline, placement_chart, progress_chart
from danetune.selection.leaderboard import Leaderboard
from support.records import journal_of, made_fit


@pytest.fixture
def charted(binary):
    def chart(draw, *fits):
        journal = journal_of(binary)
        journal.fits = {fit.number: fit for fit in fits}
        return draw(Subject(Leaderboard(journal)), Timeline.of(fits))

    return chart


def test_the_days_between_a_stop_and_a_resume_are_left_out():
    starts = [1000, 1015, 90_000]
    timeline = Timeline.of([made_fit(n, started=at, seconds=10) for n, at in enumerate(starts)])
    assert (timeline.starts, timeline.seconds, timeline.paused) == ({0: 0, 1: 15, 2: 25}, 35, True)


def test_fits_that_overlap_on_a_device_get_lanes_of_their_own(charted):
    places = [(1, "cuda:0"), (2, "cuda:0"), (3, "cuda:1"), (11, "cuda:0")]
    fits = [
        made_fit(n, started=at, seconds=10, node="a", device=on)
        for n, (at, on) in enumerate(places)
    ]
    chart = charted(placement_chart, *fits)
    assert chart.traces[0]["y"] == [0, 1, 2.5, 0]
    assert chart.layout["yaxis"]["ticktext"] == ["a cuda:0", "a cuda:1"]


def test_the_best_score_is_plotted_when_it_was_reached_and_ignores_failed_fits(charted):
    fits = [
        made_fit(0, 0.8, started=1, seconds=10, steps=1),
        made_fit(1, 0.7, started=2, seconds=2, steps=1),
        made_fit(2, 0.9, started=12, steps=1, status="failed"),
        made_fit(3, 0.6, started=14, seconds=2, steps=1),
    ]
    (line,) = charted(progress_chart, *fits).traces
    assert list(zip(line["x"], line["y"], strict=True)) == [(3, 0.7), (10, 0.8), (15, 0.8)]
