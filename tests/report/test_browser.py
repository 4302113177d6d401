"""Reports as a reader sees them: in Chromium, with no network."""

import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from support.records import add_trials, journal_of, rewrite
from support.runs import MARKUP

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

EVERY_RUN = {
    "The best score over time",
    "Where the fits ran",
    "Which columns DANet's masks group",
}
COMPARISONS = {"Difference from the chosen model", "Score against speed", "Score against size"}
CLASSES = {"ROC curve", "Precision and recall", "Calibration", "Confusion matrix"}
CHARTS = {
    "binary": COMPARISONS | CLASSES,
    "multiclass": COMPARISONS | CLASSES,
    "refined": COMPARISONS | {"Predicted against true", "Residuals", "Distribution of errors"},
    "swept": {
        "Depth by width, shortcut raw",
        "Score by depth, shortcut raw",
        "Score against operations",
    },
}
# Each chart's title, and how many of its marks are drawn inside its frame.
MARKS = """() => [...document.querySelectorAll("figure > .plot")].map((plot) => {
  const frame = plot.getBoundingClientRect();
  const marks = [...plot.querySelectorAll(".js-line, .point, .hm image")]
    .filter((mark) => !mark.closest(".legend"))
    .map((mark) => mark.getBoundingClientRect())
    .filter((box) => box.width + box.height > 0)
    .filter((box) => box.right > frame.left && box.left < frame.right)
    .filter((box) => box.bottom > frame.top && box.top < frame.bottom);
  return [plot.ariaLabel, marks.length];
})"""


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@contextmanager
def opened(browser, run):
    """Fails if the page complains, opens a dialog, or asks for anything but reports."""
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(120_000)
        page, complaints, asked = context.new_page(), [], []
        page.on("console", lambda m: m.type in ("error", "warning") and complaints.append(m.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: asked.append(request.url))
        page.goto((run / "report.html").as_uri())
        if page.locator("figure.chart").count():
            page.wait_for_selector("body[data-drawn]")
        yield page
    assert complaints == []
    fetched = [url for url in asked if not url.startswith(("data:", "blob:"))]
    assert all(url.startswith("file:") and url.endswith("/report.html") for url in fetched)


def drawn_charts(page):
    marks = page.evaluate(MARKS)
    assert [title for title, count in marks if not count] == []
    return {title for title, _ in marks}


def column(table, heading):
    place = table.locator("th").all_inner_texts().index(heading) + 1
    return table.locator(f"tbody tr:visible td:nth-child({place})").all_inner_texts()


@pytest.mark.parametrize("kind", CHARTS)
def test_every_chart_is_drawn_and_markup_stays_text(browser, request, kind):
    with opened(browser, request.getfixturevalue(kind)) as page:
        assert drawn_charts(page) >= EVERY_RUN | CHARTS[kind]
        assert page.title() == MARKUP["table"]
        assert MARKUP["target"] in page.locator("header").inner_text()
        assert MARKUP["column"] in page.locator("#data table").last.inner_text()
        assert MARKUP["column"] in page.locator("#columns svg text").all_text_contents()
        if kind != "refined":
            assert MARKUP["label"] in page.locator("#errors svg text").all_text_contents()
            assert MARKUP["label"] in page.locator("#errors table").inner_text()
        assert page.locator("main :is(b, img, script, a, tspan[style*=bold])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_tables_sort_by_value_with_blanks_last_and_unfold(browser, copied):
    rewrite(add_trials(journal_of(copied), 200))
    board = pd.read_csv(copied / "leaderboard.csv").dropna(subset="bytes").sort_values("bytes")
    with opened(browser, copied) as page:
        table = page.locator("#models table")
        for expected in (list(board.model), list(board.model)[::-1]):
            table.get_by_role("button", name="Size").click()
            names = [name.removesuffix("chosen").lower() for name in column(table, "Model")]
            assert names == [*expected, "constant"]

        figure = page.locator("#search figure.table", has_text="Explains").first
        assert column(figure, "Parameter")[0] == "rate"
        figure.get_by_role("button", name="Parameter").click()
        assert figure.locator("tbody tr:visible td:first-child").all_inner_texts() == [
            f"knob{n}" for n in range(5)
        ]
        figure.get_by_role("button", name="Show all").click()
        assert figure.locator("tbody tr:visible").count() == 16
        assert drawn_charts(page) >= {"Where the fits ran", "LightGBM"}
        assert "node-3 cuda:3" in page.locator("#search svg text").all_text_contents()


def test_on_paper_every_chart_and_table_fits_the_page(browser, multiclass):
    with opened(browser, multiclass) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        page.evaluate("document.body.style.width = '695px'")
        assert drawn_charts(page) >= CLASSES
        edges = "parts => parts.map((part) => part.getBoundingClientRect().right)"
        assert max(page.locator("table, .main-svg, .card").evaluate_all(edges)) <= 695
        assert page.locator("nav").is_hidden()


def test_a_jobs_index_leads_to_each_tables_report(browser, job):
    ranking = pd.read_csv(job / "ranking.csv")
    with opened(browser, job) as page:
        headings = page.locator("#ranks th").all_inner_texts()
        assert [name.lower() for name in headings[1:]] == list(ranking.family)
        assert (
            column(page.locator("#ranks table"), headings[1])[2]
            == f"{ranking.rank_regression[0]:g}"
        )
        page.get_by_role("link", name="regression").click()
        page.wait_for_selector("body[data-drawn]")
        assert "Residuals" in drawn_charts(page)
