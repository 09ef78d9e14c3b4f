"""The command-line interface. It is the only package that knows the spelling of a flag."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from gatewise import __version__
from gatewise.cli.command import GatewiseCommand
from gatewise.cli.commands import compare, demo, evaluate, export, forecast, inspect, predict, reproduce, train

app = typer.Typer(
    help="Train recurrent models with any activation, on fused kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's formatting makes --help 50% slower.
    # Without a default, a boolean flag makes Typer import Pydantic, which doubles the time of --help.
    context_settings={"default_map": {"help": False, "version": False}, "help_option_names": ["-h", "--help"]},
)
for module in (demo, inspect, train, evaluate, predict, forecast, compare, export, reproduce):
    app.command(module.__name__.rpartition(".")[2], cls=GatewiseCommand)(module.run_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"gatewise {__version__}")
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _freeze_objects() -> None:
    """Exclude all objects from the garbage collections that run at interpreter exit."""
    if "triton" not in sys.modules:  # Its bindings report every object that outlives them as a leak.
        gc.freeze()


def main() -> None:
    """Run the command in `sys.argv`."""
    # Importing torch and scikit-learn creates half a million permanent objects, which a collection scans in vain.
    gc.set_threshold(1_000_000)
    atexit.register(_freeze_objects)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may not cover a label.
    app(prog_name="gatewise")
