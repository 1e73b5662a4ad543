"""The command line, with a module for each command. Nothing outside this package prints."""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from graphsafe.cli.terminal import CLEAN, FAILED, FINDINGS, INTERRUPTED, write
from graphsafe.model import GraphsafeError
from graphsafe.report import text
from graphsafe.version import __version__

# Each has SUMMARY, add_options and execute, and imports what only it needs when it runs.
COMMANDS = ("check", "fix", "migrate", "verify", "bot", "server", "rules", "explain")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphsafe",
        description="Rewrite eager-only TensorFlow idioms into graph-safe code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"graphsafe {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"graphsafe.cli.{name}")
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False
        )
        command.set_defaults(handler=module.execute)
        module.add_options(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # What follows `--` is the user's own command, which argparse would take for paths.
    end = words.index("--") if "--" in words else len(words)
    if words[:1] != ["verify"] and "--run" not in words[:end]:
        end = len(words)
    options = _parser().parse_args(words[:end])
    if end < len(words):
        options.command = words[end + 1 :]
    sys.stderr = sys.stderr or io.StringIO()  # a stream is None if it was closed
    try:
        if sys.stdout is None:
            raise GraphsafeError("cannot write to standard output: it is closed")
        code = int(options.handler(options))
        return CLEAN if code == FINDINGS and vars(options).get("exit_zero") else code
    except KeyboardInterrupt as interrupt:  # it has a text only if a rollback failed
        code, problem = INTERRUPTED, f"interrupted; {str(interrupt) or 'no change is half written'}"
    except GraphsafeError as error:
        code, problem = FAILED, f"error: {error}"
    except Exception as error:
        code, problem = FAILED, f"internal error: {type(error).__name__}: {error}"
    write(sys.stderr, f"graphsafe: {text.printable(problem)}\n")
    return code


def console() -> int:
    """The process is about to end, so collecting its syntax trees would only delay that."""
    gc.disable()
    code = main()
    gc.freeze()
    return code


# CPython maps and unmaps memory each time that deep recursion crosses the end of a small chunk of
# its frame stack. One outsize frame makes it take a chunk with room for the rest.
console.__code__ = console.__code__.replace(co_stacksize=1 << 17)
