"""Parse Python text within limits, and say plainly why some cannot be."""

import ast
import re
import sys
import warnings

from graphsafe.model import UnusableFile

MAX_NESTING = 1000
_PYTHON_2 = re.compile(r"^\s*(print +[\"'\w]|except \w[\w.]*, *\w+:|exec +[\"'\w])", re.M)


def parse(text: str, cell: int | None = None) -> ast.Module:
    """`cell` is only for the message."""
    if "\0" in text:
        raise UnusableFile("contains NUL bytes (is it binary, or saved as UTF-16?)")
    # Up to Python 3.11 the parser's depth check follows the recursion limit, at three levels
    # per frame. Later ones ignore that limit, so the tree has to be measured.
    limit = sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(_stack_depth() + MAX_NESTING // 3)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
        if sys.version_info >= (3, 12) and _is_too_deep(tree):
            raise RecursionError
        return tree
    except SyntaxError as error:
        sys.setrecursionlimit(limit)
        raise UnusableFile(_describe(error, cell)) from error
    except (RecursionError, MemoryError) as error:
        raise UnusableFile(f"nested deeper than the limit of {MAX_NESTING} levels") from error
    except ValueError as error:
        raise UnusableFile(f"cannot be parsed: {error}") from error
    finally:
        sys.setrecursionlimit(limit)


def problem_in(text: str, cell: int | None = None) -> str:
    try:
        parse(text, cell)
    except UnusableFile as error:
        is_placed = not cell or isinstance(error.__cause__, SyntaxError)
        return str(error) if is_placed else f"cell {cell}: {error}"
    return ""


def _describe(error: SyntaxError, cell: int | None) -> str:
    place = f"{f'cell {cell}, ' if cell else ''}line {error.lineno or 1}"
    if _PYTHON_2.match(error.text or ""):
        return f"syntax error at {place}: this looks like Python 2 ({error.msg})"
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"syntax error at {place}: {error.msg} (read as Python {version})"


def _is_too_deep(tree: ast.AST) -> bool:
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            return True
        # Each level takes a character, so a short statement need not be entered.
        is_short = (
            isinstance(node, ast.stmt)
            and node.lineno == node.end_lineno
            and depth + (node.end_col_offset or 0) < MAX_NESTING
        )
        if not is_short:
            pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
    return False


def _stack_depth() -> int:
    frame, depth = sys._getframe(), 1
    while frame.f_back:
        frame, depth = frame.f_back, depth + 1
    return depth
