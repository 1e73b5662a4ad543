"""Put new text in the place of a module's nodes, and keep its layout and comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from graphsafe.fitness.objections import Cause
from graphsafe.fitness.view import View
from graphsafe.lowering.core.draft import Draft
from graphsafe.rewrite.apply import lost_comments
from graphsafe.rewrite.blocks import reindent
from graphsafe.rewrite.code import Code, needed
from graphsafe.rewrite.fix import Edit

Span = tuple[int, int, str]

_TRAILING_COMMENT = re.compile(r"[ \t]*#.*")
_ASSIGNMENT = re.compile(r"""\s*\w+ = [^'"]*""")


class Editor:
    def __init__(self, draft: Draft, view: View) -> None:
        self.draft, self.view = draft, view
        self.style = draft.workshop.style(view.module)
        self.source = view.source

    def splice(self, node: ast.AST, changes: Mapping[Any, str], blocks: Iterable[Span] = ()) -> str:
        """A node's own text, with some of its descendants replaced."""
        changes = {child: new for child, new in changes.items() if new != self.view.text(child)}
        spans = list(blocks)
        if not changes and not spans:
            return self.view.text(node)
        if self.view.in_f_string(node):
            return self._unparse_with(node, changes)
        start, end = self.source.span(node)
        for child, new in changes.items():
            child_start, child_end = self.source.span(child)
            if (
                isinstance(child, ast.GeneratorExp)
                and child_end == end
                and isinstance(node, ast.Call)
            ):
                new = new if Code(new).is_enclosed else f"({new})"  # it shares the call's brackets
            elif isinstance(child, ast.expr) and not self._is_parenthesized(child_start, child_end):
                new = Code(new).within(needed(self.view.parent(child), child))
            touches_word = child_start > start and self.source.text[child_start - 1].isalnum()
            spans.append((child_start, child_end, " " * (touches_word and new[:1].isalnum()) + new))
        text = self.assemble(start, end, spans)
        is_split = isinstance(node, ast.expr) and "\n" in text and Code(text).node is None
        return f"({text})" if is_split and Code(f"({text})").node else text

    def assemble(self, start: int, end: int, spans: Iterable[Span]) -> str:
        pieces = []
        for span_start, span_end, new in sorted(spans):
            pieces += [self.source.text[start:span_start], new]
            start = span_end
        return "".join(pieces) + self.source.text[start:end]

    def _unparse_with(self, node: ast.AST, changes: Mapping[ast.AST, str]) -> str:
        def copy(part: object) -> object:
            if isinstance(part, list):
                return [copy(item) for item in part]
            if not isinstance(part, ast.AST):
                return part
            if part in changes:
                return Code(changes[part]).node or ast.Name(changes[part])
            return type(part)(**{name: copy(value) for name, value in ast.iter_fields(part)})

        changed = copy(node)
        assert isinstance(changed, ast.AST)
        return ast.unparse(changed)

    def _is_parenthesized(self, start: int, end: int) -> bool:
        text = self.source.text
        return (
            text[max(start - 80, 0) : start].rstrip()[-1:] == "("
            and text[end : end + 80].lstrip()[:1] == ")"
        )

    def indent(self, statement: ast.AST) -> str:
        return self.style.indent_of(statement)

    def lines(self, statement: ast.stmt, lines: Iterable[str]) -> str:
        """Statements that take the place of one, at its indentation."""
        lines = list(lines)
        if len(lines) == 1 or self.style.has_line_alone(statement):
            return self._spaced(lines, statement)
        if any(re.match(r"#|(def|if|for|while|with)\b", line) for line in lines):
            raise self.view.refusal(
                Cause.NOT_AT_HAND,
                f"{self.view.quoted(statement)} shares its line with another statement",
            )
        return "; ".join(lines)

    def _spaced(self, lines: list[str], statement: ast.stmt) -> str:
        """Join statements, with a blank line around each function."""
        text = lines[0]
        for earlier, line in pairwise(lines):
            is_apart = earlier.startswith("def ") or (line.startswith("def ") and earlier[0] != "#")
            text += "\n" * (1 + is_apart) + self.indent(statement) + line
        return text

    def block(self, header: str, body: Iterable[str], statement: ast.AST) -> str:
        """A compound statement at the indentation of `statement`. `body` is written at that too."""
        indent = self.indent(statement)
        inner = reindent(
            "\n".join(indent + line for line in body), indent, indent + self.style.step
        )
        return f"{header}\n{inner}"

    def keep_comments(self, statement: ast.stmt, old: str, new: str) -> str:
        lost = lost_comments(old, new)
        return self.lines(statement, [*lost, new]) if lost else new

    def comment_after(self, statement: ast.stmt) -> str:
        found = _TRAILING_COMMENT.match(self.source.text, self.source.span(statement)[1])
        return found[0] if found else ""

    def replace(self, node: ast.AST, text: str, through: ast.AST | None = None) -> None:
        """Add the edit that puts `text` in the place of `node`, or of a run of statements."""
        if not isinstance(node, ast.stmt):
            statement = self.view.module.statement_of(node)
            node, text = statement, self.splice(statement, {node: text})
        start, end = self.source.span(node)[0], self.source.span(through or node)[1]
        text = self.keep_comments(node, self.source.text[start:end], text)
        self.add(start, end, text)

    def add_argument(self, call: ast.Call, text: str) -> None:
        """After the others."""
        ends = [self.source.span(each)[1] for each in (*call.args, *call.keywords)]
        close = self.source.span(call)[1] - 1
        rest = self.source.text[max(ends, default=close) : close]
        at = close - len(rest) + rest.partition("#")[0].rfind(")") + 1
        self.add(at, at, ", " * bool(ends) + text)

    def add(self, start: int, end: int, text: str) -> None:
        """Only the part that differs, so that two edits can share a statement."""
        if comment := _TRAILING_COMMENT.match(self.source.text, end):
            kept, added = _split_off_added(self.source.text[start:end], text)
            if added and kept:
                end, text = comment.end(), kept + comment[0] + added
            elif added:
                start = end = comment.end()
        old = self.source.text[start:end]
        head = _shared_start(old, text)
        tail = _shared_start(old[head:][::-1], text[head:][::-1])
        if old != text:
            self.draft.edits.append(
                Edit(self.view.module.path, start + head, end - tail, text[head : len(text) - tail])
            )


def _split_off_added(old: str, new: str) -> tuple[str, str]:
    """The lines that `new` adds after `old`, or after its block, must not take its last comment."""
    if not old:
        return ("", new) if new.startswith("\n") else (new, "")
    kept, depth = new, _depth_of_last_line(old)
    while _depth_of_last_line(kept) < depth and _ASSIGNMENT.fullmatch(kept.rpartition("\n")[2]):
        kept = kept.rpartition("\n")[0]
    return (kept, new[len(kept) :]) if _depth_of_last_line(kept) >= depth else (new, "")


def _depth_of_last_line(text: str) -> int:
    _, is_long, line = text.rpartition("\n")
    return len(line) - len(line.lstrip()) if is_long else 0


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
