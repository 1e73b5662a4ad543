"""The names that new code needs in a module: of libraries, of locals and of helpers."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections.abc import Iterator
from itertools import count

from graphsafe.fitness.view import FUNCTIONS, View
from graphsafe.lowering.core.draft import Draft
from graphsafe.lowering.core.helpers import HELPERS
from graphsafe.rewrite import template
from graphsafe.rewrite.fix import Addition


class Names:
    def __init__(self, draft: Draft, view: View) -> None:
        self.draft, self.view = draft, view
        self.style = draft.workshop.style(view.module)

    def library(self, name: str) -> str:
        """The name of a library in this file, which is imported if need be."""
        line = vars(self.view.near).get("lineno", 1)
        alias, statement = self.style.module_name(name, line)
        if statement:
            self.draft.additions.append(Addition(self.view.module.path, statement, True, line))
        return alias

    def fresh(self, wish: str) -> str:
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
            for n in _variants(wish)
            if n not in taken and not keyword.iskeyword(n) and not hasattr(builtins, n)
        )
        self.draft.names.append((scope, name))
        return name

    def helper(self, wish: str) -> str:
        """The name of a helper function, which is added to the file unless it is there."""
        body = re.sub(r"\btf\.", self.library("tf") + ".", HELPERS[wish].strip("\n"))
        body = re.sub(r"(?m)^(    )+", lambda spaces: self.style.step * (len(spaces[0]) // 4), body)
        body = re.sub(
            r'(?<!")"([^"\n]+)"(?!")',
            lambda found: template.string_literal(found[1], self.style.quote),
            body,
        )
        defined = self.style.functions
        line = vars(self.view.near)["lineno"]
        for name in _variants(wish):
            text = body.replace(f"def {wish}(", f"def {name}(")
            if name not in self.style.words:
                self.draft.additions.append(Addition(self.view.module.path, text, False, line))
                return name
            same = name in defined and ast.dump(defined[name]) == ast.dump(ast.parse(text).body[0])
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


def _variants(wish: str) -> Iterator[str]:
    yield wish
    for number in count(2):
        yield f"{wish}_{number}"
