"""The names that new code needs in a module: of libraries, of locals and of helpers."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections.abc import Mapping, Set
from itertools import chain

from graphsafe.analysis.domain.values import Span, Tensor
from graphsafe.analysis.program.flow import stored_names
from graphsafe.analysis.program.project import Module
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.fitness.region import callee_name
from graphsafe.fitness.view import FUNCTIONS, View
from graphsafe.lowering.core import dialect
from graphsafe.lowering.core.draft import Draft
from graphsafe.lowering.core.helpers import helper_text
from graphsafe.lowering.core.wording import variants
from graphsafe.rewrite import template
from graphsafe.rewrite.fix import Addition

_ANY = frozenset("*")


class Names:
    def __init__(self, draft: Draft, view: View) -> None:
        self.draft, self.view = draft, view
        self.style = draft.workshop.style(view.module)

    def library(self, name: str) -> str:
        """The name of a library in this file, which is imported if need be."""
        line = vars(self.view.near).get("lineno", 1)
        alias, statement = self.style.module_name(name, line)
        if statement and (borrowed := self._reexported(name, self.view.module, line)):
            alias, statement = borrowed, ""
        if name == "tf" and self.is_for_any_backend():
            raise self._needs_tensorflow("its graph form")
        if name == "tf" and statement and self._lacks_tensorflow():
            reason = "it imports TensorFlow at the top of a file that loads without it today"
            self._doubt(Cause.CALLERS_UNSEEN, reason)
        if statement:
            self.draft.additions.append(Addition(self.view.module.path, statement, True, line))
        return alias

    def _reexported(
        self, library: str, module: Module, line: int, wanted: Set[str] = _ANY, depth: int = 4
    ) -> str:
        """The name under which a module gets the library from another of the project's.

        Only the imports that may bind a `wanted` name are followed.
        """
        style_of, project = self.draft.workshop.style, self.view.analysis.project
        for node in style_of(module).from_imports(line) if depth else ():
            asked = _asked_of(node, wanted)
            giver = project.find(module, node.module or "", node.level) if asked else None
            if giver is None or giver.path not in project.modules:
                continue
            end = len(giver.source.lines)
            theirs, missing = style_of(giver).module_name(library, end)
            theirs = self._reexported(library, giver, end, asked, depth - 1) if missing else theirs
            is_public = (
                bool(theirs)
                and not theirs.startswith("_")
                and not style_of(giver).rebinds("__all__")
            )
            if name := theirs and style_of(module).imported_as(node, theirs, is_public):
                return name
        return ""

    def with_ops(self, pattern: str, parts: Mapping[str, str]) -> str:
        """Fill a template that is written for TensorFlow, in the ops that this code can use."""
        quote = self.style.quote
        if not self.is_for_any_backend():
            return template.fill(pattern, parts, self.library("tf"), quote)
        code = template.fill(pattern, parts, dialect.MARK, quote)
        try:
            code, narrowing = dialect.respell(code, self._keras_ops, quote)
        except dialect.NoEqual as op:
            raise self._needs_tensorflow(str(op)) from None
        if any(dialect.spells_64_bits(call) or self._has_64_bits() for call in narrowing):
            reason = "keras.ops computes in 32 bits on PyTorch and JAX, where this code had 64"
            self._doubt(Cause.ROUNDING, reason)
        return code

    def _has_64_bits(self) -> bool:
        """Does the fix hold Python's numbers in 64 bits, or its statement read such a tensor?"""
        view, width = self.view, self.draft.width
        read = [
            view.value(node)
            for node in ast.walk(view.near)
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        ]
        return (width.int == "int64" or width.float == "float64") or any(
            isinstance(value, Tensor) and (value.dtype == "float64" or value.span is Span.WIDE)
            for value in read
        )

    def _doubt(self, cause: Cause, reason: str) -> None:
        if all(doubt.reason != reason for doubt in self.draft.doubts):
            self.draft.doubts.append(self.view.objection(cause, reason))

    def _keras_ops(self) -> str:
        return self.style.keras_ops or f"{self.library('keras')}.ops"

    def _needs_tensorflow(self, what: str) -> Refusal:
        reason = f"the project runs without TensorFlow, and keras.ops has no equal of {what} here"
        return self.view.refusal(Cause.NOT_AT_HAND, reason)

    def _lacks_tensorflow(self) -> bool:
        return self.view.index.frameworks.lacks_tensorflow(self.view.module)

    def is_for_any_backend(self) -> bool:
        """Can the code in question run under a Keras that has no TensorFlow?"""
        view = self.view
        if view.analysis.world.keras != 3 or not self._lacks_tensorflow():
            return False
        scope = view.scope_of(view.near, FUNCTIONS)
        if isinstance(scope, ast.Module) and isinstance(view.near, ast.FunctionDef):
            scope = view.near
        frames = view.analysis.frames_of.get(scope, [])
        if frames and all(frame.traced and not frame.mode.keras for frame in frames):
            return False  # only TensorFlow calls it
        always_run = [s for s in getattr(scope, "body", ()) if not hasattr(s, "body")]
        calls_tensorflow = any(
            callee_name(frame, node).startswith("tf.")
            for statement in always_run
            for node in ast.walk(statement)
            for frame in frames
        )
        return not calls_tensorflow and view.index.frameworks.imports_keras(view.module)

    def fresh(self, *wishes: str) -> str:
        """A local name that nothing in the function uses or could mean."""
        scope = self.view.scope_of(self.view.near, FUNCTIONS)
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
            for n in chain(wishes, variants(wishes[-1]))
            if n not in taken and not keyword.iskeyword(n) and not hasattr(builtins, n)
        )
        self.draft.names.append((scope, name))
        return name

    def helper(self, wish: str) -> str:
        """The name of a helper function, which is added to the file unless it is there."""
        body = helper_text(wish, self.view.analysis.world.targets.serialized)
        aliases = {each: self.library(each) for each in ("tf", "weakref") if f"{each}." in body}
        body = re.sub(r"\b(tf|weakref)\.", lambda found: aliases[found[1]] + ".", body)
        body = re.sub(r"(?m)^(    )+", lambda spaces: self.style.step * (len(spaces[0]) // 4), body)
        body = re.sub(
            r'(?<!")(?:\br)?"([^"\n]+)"(?!")',
            lambda found: template.string_literal(found[1], self.style.quote),
            body,
        )
        defined = self.style.functions
        line = vars(self.view.near)["lineno"]
        for name in variants(wish):
            text = body.replace(f"def {wish}(", f"def {name}(").replace(wish.upper(), name.upper())
            if self.style.words.isdisjoint([name, *stored_names(ast.parse(text).body)]):
                self.draft.additions.append(Addition(self.view.module.path, text, False, line))
                return name
            same = name in defined and _behaviour(defined[name]) == _behaviour(
                ast.parse(text).body[-1]
            )
            same = same and self.view.source.sees(line, defined[name].lineno)
            if same and (defined[name].lineno < line or self._runs_after(defined[name])):
                return name
        raise AssertionError("there is always another variant")

    def _runs_after(self, definition: ast.stmt) -> bool:
        """Is all that precedes a definition only more definitions?"""
        between = (
            s
            for s in self.view.module.tree.body
            if vars(self.view.near)["lineno"] <= (s.end_lineno or 0) < definition.lineno
        )
        return all(isinstance(statement, ast.FunctionDef | ast.ClassDef) for statement in between)


def _asked_of(node: ast.ImportFrom, wanted: Set[str]) -> Set[str]:
    """The names in the other module from which it may bind one of these."""
    if node.names[0].name == "*":
        return wanted
    return {
        each.name for each in node.names if wanted == _ANY or (each.asname or each.name) in wanted
    }


def _behaviour(function: ast.stmt) -> list[str]:
    """A helper stays the same one when its owner rewords or re-wraps its docstring."""
    assert isinstance(function, ast.FunctionDef)
    body = function.body[ast.get_docstring(function) is not None :]
    return [ast.dump(part) for part in (*function.decorator_list, function.args, *body)]
