"""The behaviour that all commands share: flag names in library messages, and reporting of errors and warnings."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from gatewise._utils.formatting import format_keyword, use_option_formatter
from gatewise.cli.rendering.console import print_notes
from gatewise.exceptions import GatewiseError

_USER_ERROR_STATUS = 2
# Library keywords that differ from the name of the command's parameter.
_PARAMETER_NAMES = {"random_state": "seed"}


class GatewiseCommand(TyperCommand):
    """A command whose messages name its flags, and whose user errors are printed without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        with use_option_formatter(self.format_flag), report_user_errors():
            return super().invoke(ctx)

    def format_flag(self, keyword: str, value: object = None) -> str:
        """Return the flag that sets the library's `keyword`, with `value` unless that is None.

        A keyword for which this command has no flag keeps its Python syntax.
        """
        options = {option.name: option for option in self.params if isinstance(option, TyperOption)}
        name = _PARAMETER_NAMES.get(keyword, keyword)
        if value is False and f"no_{name}" in options:
            return options[f"no_{name}"].opts[0]
        if name not in options:
            return format_keyword(keyword, value)
        flag, negative_flags = options[name].opts[0], options[name].secondary_opts
        if value is None or value is True:
            return flag
        if value is False:
            return negative_flags[0] if negative_flags else f"no {flag}"
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return f"{flag} {shlex.quote(text)}"


@contextmanager
def report_user_errors() -> Iterator[None]:
    """Print each warning as one line, and exit with one line on a user error. Other exceptions are bugs, and pass."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_notes(f"Warning: {message}")
        try:
            yield
        except BrokenPipeError:
            raise  # Typer exits silently on a closed pipe.
        except OSError as error:
            _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except GatewiseError as error:
            _exit_with_error(str(error))
        except MemoryError:
            _exit_with_error("not enough memory for this data")


def _exit_with_error(message: str) -> NoReturn:
    print_notes("Error: " + message.strip().replace("\n", " "))
    raise typer.Exit(_USER_ERROR_STATUS)
