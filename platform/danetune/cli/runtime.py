"""The command line of danetune-runtime, which uses models and makes none."""

from functools import partial

import typer

from danetune.installation import require_full_package

COMMANDS = ("predict", "evaluate", "drift", "compare", "serve")


def runtime_app(full: typer.Typer) -> typer.Typer:
    """Any other command is hidden, and says what to install, whatever its arguments."""
    app = typer.Typer(
        help="danetune-runtime: use a trained model. To train one, install danetune.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.registered_callback = full.registered_callback
    any_arguments = {"allow_extra_args": True, "ignore_unknown_options": True}
    absent = partial(app.command, hidden=True, add_help_option=False)
    for command in full.registered_commands:
        name = command.name or getattr(command.callback, "__name__", "")
        if name in COMMANDS:
            app.registered_commands.append(command)
        else:
            absent(name, context_settings=any_arguments)(_refuse)
    return app


def _refuse(context: typer.Context) -> None:
    require_full_package(f"`{context.command_path}`")
