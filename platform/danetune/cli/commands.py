"""Thin commands over the API. Each imports what it needs, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from danetune import __version__
from danetune.cli import model_commands, monitor_commands, run_commands
from danetune.cli.examples import examples

app = typer.Typer(
    help="AutoML for tables: search DANet and its rivals, and keep one small model.",
    epilog=examples(""),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"danetune {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


@app.callback()
def _begin(version: Annotated[bool, _VERSION] = False) -> None:
    # A column's name may hold letters that the locale lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for _command in (
    run_commands.tune,
    run_commands.sweep,
    run_commands.resume,
    run_commands.export,
    model_commands.predict,
    model_commands.evaluate,
    monitor_commands.drift,
    monitor_commands.compare,
    run_commands.inspect,
    run_commands.report,
):
    app.command(epilog=examples(_command.__name__))(_command)
