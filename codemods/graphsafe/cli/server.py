"""`graphsafe server`."""

import argparse
from importlib.util import find_spec

from graphsafe.cli.terminal import CLEAN
from graphsafe.model import GraphsafeError

SUMMARY = "for an editor: run the language server on standard input and output"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Its settings are those of each project."""


def execute(options: argparse.Namespace) -> int:
    if find_spec("pygls") is None:
        raise GraphsafeError("the server needs pygls: install graphsafe with its `server` extra")
    from graphsafe.server.protocol import serve

    serve()
    return CLEAN
