"""`--help`, its examples, and `--version`."""

import shlex
import sys

import pytest

import danetune
from danetune.cli.examples import EXAMPLES
from support.commands import run
from support.manual import COMMANDS, parsed
from support.runs import command

HEAVY = {"numpy", "optuna", "pandas", "pyarrow", "ray", "scipy", "sklearn", "torch"}


@pytest.mark.parametrize("arguments", [["--help"], ["tune", "--help"], ["--version"]], ids=" ".join)
def test_it_imports_nothing_heavy(arguments, environment):
    printed = run([sys.executable, "-X", "importtime", "-m", "danetune", *arguments], environment)
    imported = {line.split("|")[-1].strip() for line in printed.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {*HEAVY, "danetune.api", "danetune.settings"}


def test_the_version_is_printed(capfd):
    result = command(capfd, "--version")
    assert (result.status, result.out) == (0, f"danetune {danetune.__version__}\n")


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_shows_examples_that_the_commands_accept(name, capfd):
    shown = " ".join(command(capfd, *name.split(), "--help").out.split())
    for line in EXAMPLES[name].values():
        assert f"danetune {line}" in shown
        assert parsed(shlex.split(line))
