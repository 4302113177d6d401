"""The README and docs/ as data: their examples, commands, links and headings.

As a script, it runs the examples of the given pages in the working directory.
"""

import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
import typer
from markdown_it import MarkdownIt

from danetune.cli import main
from danetune.cli.commands import app
from danetune.settings import make_settings, merge_settings, read_config
from support.commands import REPOSITORY
from support.servers import serving

COMMANDS = typer.main.get_command(app).commands
PAGES = [
    "README.md",
    *sorted(page.relative_to(REPOSITORY).as_posix() for page in REPOSITORY.glob("docs/**/*.md")),
]
MAIN_JOB = "jobs/tune_all.yaml"
SHORT_SEARCH = {"budget": None, "trials": 2, "families": "danet,lightgbm"}


def _tokens(page):
    return MarkdownIt().enable("table").parse((REPOSITORY / page).read_text(encoding="utf-8"))


def _inline(page, *kinds):
    children = (child for token in _tokens(page) for child in token.children or ())
    return [child for child in children if child.type in kinds]


def blocks(page):
    """Each code block's language and text. An indented block holds shell commands."""
    code = (token for token in _tokens(page) if token.type in ("fence", "code_block"))
    return [(token.info or "sh", token.content) for token in code]


def examples(page, language):
    return [text for block_language, text in blocks(page) if block_language == language]


def run_python(page):
    """Runs the page's Python examples in order, and returns their namespace."""
    names = {}
    for example in examples(page, "python"):
        exec(example, names)
    return names


def _lines(block):
    lines = block.replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line.rstrip("&"), comments=True))]


def shell_lines(page):
    """The words of each command, whether in a block or in a sentence."""
    spans = (span.content for span in _inline(page, "code_inline"))
    inline = [span for span in spans if re.match(r"(danetune|make|python|ray) ", span)]
    return _lines("\n".join([*examples(page, "sh"), *inline]))


def parsed(arguments):
    """Parses `danetune` arguments into the settings of a search, or else into a dict of flags."""
    name, *rest = arguments
    params = COMMANDS[name].make_context(name, rest).params
    flags = {key: value for key, value in params.items() if value not in (None, (), [])}
    if name not in ("tune", "sweep"):
        return flags
    keys = {}
    if config := flags.pop("config", None):
        # A bare file name is the reader's own file, so the main job's YAML is read instead.
        keys = read_config(REPOSITORY / (config if "/" in config else MAIN_JOB))
    return make_settings(merge_settings(keys, flags), sweep=name == "sweep")


def links(page):
    tokens = _inline(page, "link_open", "image")
    targets = (link.attrs.get("href") or link.attrs["src"] for link in tokens)
    return [target for target in targets if "://" not in target]


def anchors(page):
    """The anchors that GitHub generates from the page's headings."""
    tokens = _tokens(page)
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def _run_examples(page, done):
    """Skips commands that an earlier page ran, because `tune` refuses an existing run folder."""
    names, ports = {}, {}
    with ExitStack() as servers:
        for language, text in blocks(page):
            if language == "python":
                exec(re.sub(r"\d+", lambda number: ports.get(number[0], number[0]), text), names)
            for words in _lines(text) if language == "sh" else ():
                if words[:2] == ["danetune", "serve"]:
                    # It takes a free port, which then stands for the page's.
                    _, _, model, _, port = words
                    server = servers.enter_context(serving(model, Path(f"serve-{port}.log")))
                    ports[port] = str(server.port)
                elif words[0] == "danetune" and words not in done:
                    done.append(words)
                    with pytest.raises(SystemExit, match=r"^0$"):
                        main(words[1:])


if __name__ == "__main__":
    from danetune.cluster.ray_init import connect
    from danetune.cluster.scratch import scratch_folder

    def shortened(keys, sweep):
        # With --time, only a refit learns from the latest rows.
        return make_settings(keys | SHORT_SEARCH | {"refine": "time" in keys}, sweep=sweep)

    # One Ray serves every search.
    with (
        scratch_folder() as scratch,
        connect(None, scratch),
        patch("danetune.api.make_settings", shortened),
    ):
        done = []
        for page in sys.argv[1:]:
            _run_examples(page, done)
