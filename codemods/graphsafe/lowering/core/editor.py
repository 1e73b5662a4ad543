"""Write code into one module: its text, its names, its imports and its helpers."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, pairwise
from typing import Any

from graphsafe.analysis.program.flow import Flow, names_in
from graphsafe.analysis.program.project import Module
from graphsafe.lowering.core.draft import Draft, Refusal
from graphsafe.lowering.core.helpers import HELPERS
from graphsafe.rewrite import template
from graphsafe.rewrite.apply import lost_comments
from graphsafe.rewrite.blocks import reindent
from graphsafe.rewrite.fix import Addition, Edit

Span = tuple[int, int, str]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)


class Editor:
    def __init__(self, draft: Draft, module: Module, near: ast.AST) -> None:
        self.draft = draft
        self.analysis = draft.workshop.analysis
        self.module = module
        self.source = module.source
        self.style = draft.workshop.style(module)
        self.near = near  # the statement that is being written

    def doubt(self, reason: str) -> None:
        """The fix may change a result."""
        self.draft.doubts.append(reason)

    def risk(self, reason: str) -> None:
        """The fix may fail at run time, which is too much to ask of code that runs today."""
        if self.draft.runs_today:
            raise Refusal(reason)
        self.doubt(reason)

    def parent(self, node: ast.AST) -> ast.AST:
        return self.module.parent(node) or self.module.tree

    def scope_of(self, node: ast.AST, kinds: tuple[type, ...] = SCOPES) -> ast.AST:
        """The function whose frames evaluate a node. Decorators and defaults belong outside."""
        path = [node]
        for above in self.module.ancestors(node):
            if isinstance(above, kinds):
                body = getattr(above, "body", [])
                if (
                    path[-1] is body
                    or (isinstance(body, list) and path[-1] in body)
                    or isinstance(node, ast.arg)
                ):
                    return above
            path.append(above)
        return self.module.tree

    def flow(self, node: ast.AST) -> Flow:
        return self.draft.workshop.flow(self.scope_of(node, FUNCTIONS))

    def definition(self, name: ast.Name) -> ast.expr | None:
        """The expression that a local name was assigned, where there is just one."""
        store = self.flow(name).only_definition(name)
        match self.parent(store) if store else None:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return value
        return None

    def text(self, node: ast.AST) -> str:
        """A node as it is written, fit to stand alone."""
        if isinstance(node, ast.expr) and self._in_f_string(node):
            return ast.unparse(node)  # before Python 3.12 its position is not reliable
        text = self.source.segment(node)
        if isinstance(node, ast.expr) and "\n" in text and template.parse(text) is None:
            return f"({text})" if template.parse(f"({text})") else text
        return text

    def _in_f_string(self, node: ast.AST) -> bool:
        return any(isinstance(above, ast.JoinedStr) for above in self.module.ancestors(node))

    def quoted(self, node: ast.AST) -> str:
        """Name a node in a message."""
        text = " ".join(self.text(node).split())
        line = self.source.locate(vars(node)["lineno"])[1]
        return (
            f"`{text if len(text) <= 48 else text[:45] + '...'}` ({self.module.path.name}:{line})"
        )

    def splice(self, node: ast.AST, changes: Mapping[Any, str], blocks: Iterable[Span] = ()) -> str:
        """A node's own text, with some of its descendants replaced."""
        changes = {child: new for child, new in changes.items() if new != self.text(child)}
        spans = list(blocks)
        if not changes and not spans:
            return self.text(node)
        if self._in_f_string(node):
            return self._unparse_with(node, changes)
        start, end = self.source.span(node)
        for child, new in changes.items():
            child_start, child_end = self.source.span(child)
            if (
                isinstance(child, ast.GeneratorExp)
                and child_end == end
                and isinstance(node, ast.Call)
            ):
                new = (
                    new if template.is_enclosed(new) else f"({new})"
                )  # it shares the call's brackets
            elif isinstance(child, ast.expr) and not self._is_parenthesized(child_start, child_end):
                new = template.fit(new, template.needed(self.parent(child), child))
            touches_word = child_start > start and self.source.text[child_start - 1].isalnum()
            spans.append((child_start, child_end, " " * (touches_word and new[:1].isalnum()) + new))
        text = self.assemble(start, end, spans)
        is_split = isinstance(node, ast.expr) and "\n" in text and template.parse(text) is None
        return f"({text})" if is_split and template.parse(f"({text})") else text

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
                return template.parse(changes[part]) or ast.Name(changes[part])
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

    def library(self, name: str) -> str:
        """The name of a library in this file, which is imported if need be."""
        line = vars(self.near).get("lineno", 1)
        alias, statement = self.style.module_name(name, line)
        if statement:
            self.draft.additions.append(Addition(self.module.path, statement, True, line))
        return alias

    def fill(self, pattern: str, /, **parts: str) -> str:
        tf = self.library("tf") if re.search(r"(?<![\w.$])tf\.", pattern) else "tf"
        return template.fill(pattern, parts, tf, self.style.quote)

    def literal(self, value: str) -> str:
        return template.string_literal(value, self.style.quote)

    def fresh(self, wish: str) -> str:
        """A local name that nothing in the function uses or could mean."""
        scope = self.scope_of(self.near, FUNCTIONS)
        flow = self.draft.workshop.flow(scope)
        taken = {
            *flow.parameters,
            *(name.id for name in flow.names),
            *self.draft.workshop.names_taken[scope],
        }
        taken |= {name for owner, name in self.draft.names if owner is scope}
        taken |= {
            node.name
            for node in ast.walk(scope)
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }
        taken |= {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
        if isinstance(scope, ast.Module):
            taken |= self.style.words
        name = next(
            n
            for n in _variants(wish)
            if n not in taken and not keyword.iskeyword(n) and not hasattr(builtins, n)
        )
        self.draft.names.append((scope, name))
        return name

    def helper(self, wish: str) -> str:
        """The name of a helper function, which is added to the file unless it is there."""
        body = re.sub(r"\btf\.", self.library("tf") + ".", HELPERS[wish].strip("\n"))
        body = re.sub(r"(?m)^(    )+", lambda spaces: self.style.step * (len(spaces[0]) // 4), body)
        body = re.sub(r'(?<!")"([^"\n]+)"(?!")', lambda found: self.literal(found[1]), body)
        defined = self.style.functions
        line = vars(self.near)["lineno"]
        for name in _variants(wish):
            text = body.replace(f"def {wish}(", f"def {name}(")
            if name not in self.style.words:
                self.draft.additions.append(Addition(self.module.path, text, False, line))
                return name
            same = name in defined and ast.dump(defined[name]) == ast.dump(ast.parse(text).body[0])
            if same and (defined[name].lineno < line or self._runs_after(defined[name])):
                return name
        raise AssertionError("there is always another variant")

    def _runs_after(self, definition: ast.stmt) -> bool:
        """Is all that precedes a definition only more definitions?"""
        between = (
            s
            for s in self.module.tree.body
            if vars(self.near)["lineno"] <= (s.end_lineno or 0) < definition.lineno
        )
        return all(isinstance(statement, ast.FunctionDef | ast.ClassDef) for statement in between)

    def indent(self, statement: ast.AST) -> str:
        return self.style.indent_of(statement)

    def lines(self, statement: ast.stmt, lines: Iterable[str]) -> str:
        """Statements that take the place of one, at its indentation."""
        lines = list(lines)
        if len(lines) == 1 or self.style.starts_line(statement):
            return self._spaced(lines, statement)
        if any(re.match(r"#|(def|if|for|while|with)\b", line) for line in lines):
            raise Refusal(f"{self.quoted(statement)} shares its line with another statement")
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

    def replace(self, node: ast.AST, text: str, through: ast.AST | None = None) -> None:
        """Add the edit that puts `text` in the place of `node`, or of a run of statements."""
        if not isinstance(node, ast.stmt):
            statement = self.module.statement_of(node)
            node, text = statement, self.splice(statement, {node: text})
        start, end = self.source.span(node)[0], self.source.span(through or node)[1]
        text = self.keep_comments(node, self.source.text[start:end], text)
        self.add_edit(start, end, text)

    def add_edit(self, start: int, end: int, text: str) -> None:
        """Only the part that differs, so that two edits can share a statement."""
        old = self.source.text[start:end]
        head = _shared_start(old, text)
        tail = _shared_start(old[head:][::-1], text[head:][::-1])
        if old != text:
            self.draft.edits.append(
                Edit(self.module.path, start + head, end - tail, text[head : len(text) - tail])
            )

    def mentions(self, nodes: Iterable[ast.AST], names: Iterable[str]) -> bool:
        wanted = set(names)
        return any(node.id in wanted for node in names_in(nodes))


def _variants(wish: str) -> Iterator[str]:
    yield wish
    for number in count(2):
        yield f"{wish}_{number}"


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
