"""Reports as a reader sees them: in Chromium, with no network."""

import re
import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from support.records import add_trials, journal_of, rewrite
from support.runs import MARKUP

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]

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
# The text that reaches outside its chart, its box or the screen.
CUT_OFF = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), cut = [];
  while (texts.nextNode()) {
    const text = texts.currentNode, range = new Range();
    const holder = text.parentElement.closest(".plot, .scrolling, .card, figure, aside, main, nav");
    range.selectNode(text);
    const box = range.getBoundingClientRect();
    if (!holder || !box.width || !text.data.trim()) continue;
    const frame = holder.getBoundingClientRect();
    const beyond = [frame.left - box.left, box.right - frame.right, box.bottom - frame.bottom];
    if (Math.max(...beyond, frame.top - box.top) > 2) cut.push(text.data);
  }
  return cut;
}"""
# The text whose contrast with its background is under 4.5 to 1, the minimum of WCAG 2.
FAINT = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).reduce(
    (sum, part, n) => sum + [0.2126, 0.7152, 0.0722][n] * (part / 255) ** 2.2, 0.05);
  const behind = (part) => {
    const colour = part ? getComputedStyle(part).backgroundColor : "rgb(255, 255, 255)";
    return colour.startsWith("rgba") ? behind(part.parentElement) : colour;
  };
  const parts = "h1, h2, h3, p, a, li, td, th, dd, dt, .badge, .xtick text, .annotation text";
  return [...document.querySelectorAll(parts)].filter((part) => {
    const style = getComputedStyle(part);
    const ink = part.matches("text") ? style.fill : style.color;
    const ratio = luminance(ink) / luminance(behind(part));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((part) => part.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@contextmanager
def opened(browser, run, width=1280, **keys):
    """Fails if the page complains, opens a dialog, or asks for anything but reports."""
    viewport = {"width": width, "height": 800}
    with browser.new_context(offline=True, viewport=viewport, **keys) as context:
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
        page.locator("header").get_by_role("link", name="regression").click()
        page.wait_for_selector("body[data-drawn]")
        assert "Residuals" in drawn_charts(page)
        page.get_by_role("link", name="All tables").click()
        assert page.title() == "A job of 2 tables"
        for name, choice in zip(
            ("binary", "regression"), page.locator(".choice").all(), strict=True
        ):
            assert re.match(rf"{name}: Ship the .*{name}/models/best", choice.inner_text(), re.S)


@pytest.mark.parametrize("kind", ["lettered", "running", "failed", "regression", "swept", "job"])
def test_on_a_phone_nothing_is_cut_off(browser, request, kind):
    with opened(browser, request.getfixturevalue(kind), width=390) as page:
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        drawn_charts(page)


def test_long_names_are_not_cut_off_on_a_laptop(browser, lettered):
    with opened(browser, lettered) as page:
        assert page.evaluate(CUT_OFF) == []


def ranges(figure):
    return figure.locator(".plot").evaluate(
        "p => [...p.layout.xaxis.range, ...p.layout.yaxis.range]"
    )


def test_charts_zoom_and_reset_by_mouse_and_by_keyboard(browser, binary):
    with opened(browser, binary) as page:
        figure = page.locator("figure.chart", has_text="ROC curve")
        whole, area = ranges(figure), figure.locator(".nsewdrag")
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        page.mouse.move(box["x"] + 20, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 120, box["y"] + 100, steps=3)
        page.mouse.up()
        assert whole[0] < ranges(figure)[0] < ranges(figure)[1] < 0.7
        figure.get_by_role("button", name="Reset").click()
        assert ranges(figure) == whole

        for key in ("Shift+Tab", "Shift+Tab", "Enter"):
            page.keyboard.press(key)
        assert ranges(figure) == pytest.approx([0.24, 0.76, 0.24, 0.76])
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        page.keyboard.press("ArrowUp")
        assert ranges(figure) == pytest.approx([0.24, 0.76, 0.344, 0.864])
        for key in ("Tab", "Tab", "Space"):
            page.keyboard.press(key)
        assert ranges(figure) == whole


def test_the_keyboard_sorts_and_unfolds_a_table(browser, lettered):
    with opened(browser, lettered) as page:
        figure = page.locator("figure", has_text="Class by class")
        figure.get_by_role("button", name="Most often confused with").press("Enter")
        assert figure.locator("th[aria-sort]").count() == 1
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert figure.locator("tbody tr:visible").count() == 26
        assert figure.locator("tr:focus").count() == 1


@pytest.mark.parametrize("kind", ["multiclass", "refined", "swept"])
def test_hovers_have_words_and_rounded_numbers(browser, request, kind):
    with opened(browser, request.getfixturevalue(kind)) as page:
        traces = page.locator(".plot").evaluate_all("plots => plots.flatMap((plot) => plot.data)")
        assert {trace["hoverinfo"] for trace in traces} == {"text", "skip"}
        hovers = str([trace.get("hovertext") for trace in traces])
        assert not re.search(r"\.\d{6}|\bnan\b|log_loss|rmse", hovers)
        page.locator("figure", has_text="Where the fits ran").locator(".point").first.hover(
            force=True
        )
        assert re.match(r"Trial \d: complete, DANet", page.locator(".hovertext").text_content())


def test_dark_mode_is_legible_and_paper_stays_light(browser, binary):
    def background():
        return page.locator(".plot").first.evaluate("p => p.layout.template.layout.plot_bgcolor")

    with opened(browser, binary, color_scheme="dark") as page:
        assert background() == "#1b212c"
        assert page.evaluate(FAINT) == []
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        assert background() == "#fff"
        assert page.evaluate(FAINT) == []
        assert page.locator(".zoom").first.is_hidden()
