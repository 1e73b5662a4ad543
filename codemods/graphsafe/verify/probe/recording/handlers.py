"""Find the program's `except` clauses around the call that is running."""

from __future__ import annotations

import ast
import contextlib
import sys
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from .. import session
from ..rewritten import parsed


class Handler(NamedTuple):
    text: str
    types: Any


@cache
def _tries(path: str) -> list[ast.Try]:
    try:
        return [node for node in ast.walk(parsed(path)) if isinstance(node, ast.Try)][::-1]
    except (OSError, SyntaxError, ValueError):
        return []


def around() -> list[Handler]:
    """Innermost first."""
    found = []
    frame: FrameType | None = sys._getframe()
    while frame:
        code = frame.f_code
        for statement in (
            _tries(code.co_filename) if session.is_users_file(code.co_filename) else ()
        ):
            last = statement.body[-1].end_lineno or 0
            if code.co_firstlineno <= statement.lineno <= frame.f_lineno <= last:
                for clause in statement.handlers:
                    text = ast.unparse(clause.type) if clause.type else "BaseException"
                    with contextlib.suppress(Exception):  # Python too would fail on it
                        found.append(Handler(text, eval(text, frame.f_globals, frame.f_locals)))
        frame = frame.f_back
    return found


def catching(handlers: list[Handler], error: BaseException) -> Handler | None:
    return next((handler for handler in handlers if isinstance(error, handler.types)), None)
