"""The command line. Each command is a module of this package with a Click `command`.

Commands import what they need when they run, so that `--help` waits for nothing.
"""

import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import click

import macloom
from macloom.cli import output
from macloom.cli.spelling import spell_out
from macloom_simulator.support.errors import Error

COMMANDS = (
    "compile",
    "vela",
    "run",
    "verify",
    "profile",
    "inspect",
    "assemble",
    "firmware",
    "sweep",
    "fuzz",
    "vectors",
    "config",
    "cache",
)
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main() -> NoReturn:
    interrupted = False

    def interrupt(*_: object) -> NoReturn:
        """Stop by an exception, so that partial files are removed."""
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        status = execute(sys.argv[1:] or ["--help"], lambda: interrupted)
        with output.until_closed(sys.stdout):
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own exit has no need of a traceback
    sys.exit(status)


def execute(arguments: Sequence[str], was_interrupted: Callable[[], bool] = lambda: False) -> int:
    """Run one command line, and give its exit status."""
    arguments = spell_out(arguments)
    try:
        application = application_for(arguments)
        with application.make_context("macloom", list(arguments)) as context:
            application.invoke(context)
        return 0
    except click.exceptions.Exit as request:  # after --help or --version
        return request.exit_code
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else 0
    except BrokenPipeError:  # commands print with `output`, which ignores it, but Click and firmware do not
        return 0 if {"-h", "--help", "--version"} & {*arguments} else _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if was_interrupted():  # an extension module that is being imported turns Ctrl-C into its own error
            return _INTERRUPTED
        if os.environ.get("MACLOOM_TRACEBACK"):
            raise
        return _report(error, arguments)


def application_for(arguments: Sequence[str]) -> click.Group:
    """The parser, with only the command that the arguments name or, if they name none, with all."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    application = _Application(help=macloom.__doc__, context_settings=settings)
    for name in _named_command(arguments) or COMMANDS:
        command = importlib.import_module(f"{__name__}.{name}").command
        command.short_help = command.help  # which Click would cut short
        application.add_command(command, name)
    version = click.version_option(
        macloom.__version__, message="macloom %(version)s", help="Print the version."
    )
    return version(application)


def _named_command(arguments: Sequence[str]) -> list[str]:
    """The command with which the arguments begin, as a list of one or none."""
    return [name for name in arguments[:1] if name in COMMANDS]


class _Application(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """The commands in the order of `COMMANDS`, where Click would sort them."""
        return list(self.commands)


def _report(error: Exception, arguments: Sequence[str]) -> int:
    """Print an exception as one line, and give the exit status for it."""
    if isinstance(error, Error):
        message = str(error)
    elif isinstance(error, click.UsageError):
        command = " ".join(["macloom", *_named_command(arguments)])
        complaint = error.format_message()
        stop = "" if complaint.endswith((".", "?", "?)")) else "."
        message = f"{complaint}{stop} `{command} --help` tells what it takes"
    elif isinstance(error, MemoryError):
        message = "out of memory; try a smaller network or fewer --jobs"
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    else:
        message = (
            f"internal error ({type(error).__name__}: {error}). This is a fault in macloom; "
            "run again with MACLOOM_TRACEBACK=1 and report what it prints"
        )
    output.warn(f"error: {message}")
    if "--json" in arguments:
        with suppress(OSError):  # stdout may be what failed
            output.document({"ok": False, "error": message})
    return error.exit_status if isinstance(error, Error) else Error.exit_status
