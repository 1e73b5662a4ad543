"""Read a Python loop that only collects or adds up as a comprehension, which can be vectorized."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.values import Role, Tensor, has_role
from graphsafe.analysis.program.flow import block_of, names_in, stored_names
from graphsafe.knowledge import registry
from graphsafe.lowering.control.segments.loops import would_replace
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.apply import comments_in
from graphsafe.rewrite.code import LAMBDA, NOT, OR, Code
from graphsafe.rewrite.removal import without_statement


class NotFoldable(Exception):
    pass


@dataclass
class _Body:
    """A loop's body as one item, and the filters before it."""

    w: Writer
    name: str  # of what is filled
    form: str = ""  # append, add or store
    index: str = ""
    items: list[ast.expr] = field(default_factory=list)
    locals: dict[str, str] = field(default_factory=dict)

    def text(self, node: ast.expr) -> str:
        """An expression, with the loop's own temporaries written out."""
        w = self.w
        if w.mentions([node], [self.name]) or not _is_pure(w, node):
            raise NotFoldable
        changes = {use: self.locals[use.id] for use in names_in([node]) if use.id in self.locals}
        return changes.get(node) or w.edit.splice(node, changes)  # type: ignore[call-overload]

    def read(self, block: list[ast.stmt], may_filter: bool) -> tuple[str, str]:
        """The item, and the clauses after the `for`."""
        *leading, last = block
        clauses = ""
        for statement in leading:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name != self.name:
                    self.locals[name] = self.text(value)
                case ast.If(test=test, body=[ast.Continue()], orelse=[]) if may_filter:
                    clauses += f" if not {Code(self.text(test)).within(NOT)}"
                case _:
                    raise NotFoldable
        if isinstance(last, ast.If) and last.orelse:
            condition, outer = self.text(last.test), dict(self.locals)
            body = self.read(last.body, False)[0]
            self.locals = outer
            orelse = self.read(last.orelse, False)[0]
            return self.w.fill("$x if $test else $y", x=body, test=condition, y=orelse), clauses
        if isinstance(last, ast.If) and may_filter:
            clauses += f" if {Code(self.text(last.test)).within(OR)}"
            item, more = self.read(last.body, True)
            return item, clauses + more
        return self._item(last), clauses

    def _item(self, statement: ast.stmt) -> str:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), "append"), [item], [])):
                form, index = "append", ""
            case ast.AugAssign(ast.Name(id=name), ast.Add(), item):
                form, index = "add", ""
            case ast.Assign([ast.Name(id=name)], ast.BinOp(ast.Name(id=same), ast.Add(), item)) if (
                same == name
            ):
                form, index = "add", ""
            case ast.Assign([ast.Subscript(ast.Name(id=name), ast.Name(id=index))], item):
                form = "store"
            case _:
                raise NotFoldable
        if name != self.name or (self.form and (self.form, self.index) != (form, index)):
            raise NotFoldable
        self.form, self.index = form, index
        self.items.append(item)
        return self.text(item)


def _is_pure(w: Writer, node: ast.expr) -> bool:
    """Methods of arrays count too, since the lowering refuses those that change one."""
    for part in ast.walk(node):
        if isinstance(part, ast.NamedExpr | ast.Lambda | ast.comprehension):
            return False
        if isinstance(part, ast.Call) and not _is_array_method(w, part.func):
            if not registry.find(w.callee(part)).is_pure_to_fix:
                return False
    return True


def _is_array_method(w: Writer, func: ast.expr) -> bool:
    if not isinstance(func, ast.Attribute) or func.attr.startswith(("assign", "scatter")):
        return False
    return isinstance(w.value(func.value), Tensor)


def fold(w: Writer, loop: ast.For) -> None:
    """Leave the loop as it is unless the comprehension means just the same in Python."""
    if would_replace(w, loop):
        return
    block = block_of(w.parent(loop), loop)
    earlier = block[: block.index(loop)]
    for creation in reversed(earlier):
        match creation:
            case ast.Assign(targets=[ast.Name(id=name)], value=start) if (
                w.mentions(loop.body, [name]) and not loop.orelse
            ):
                between = earlier[earlier.index(creation) + 1 :]
                is_rebound = w.mentions([start], stored_names(between))
                if is_rebound or w.mentions([*between, loop.iter], [name]):
                    continue
                try:
                    text = _folded(w, loop, name, start)
                except NotFoldable:
                    continue
                start_offset, end, rest = without_statement(w.source, creation)
                comments = comments_in(w.source.text[start_offset:end])
                w.edit.add(start_offset, end, rest)
                w.edit.replace(loop, w.edit.lines(loop, [*comments, f"{name} = {text}"]))
                return


def _folded(w: Writer, loop: ast.For, name: str, start: ast.expr) -> str:
    body = _Body(w, name)
    item, clauses = body.read(loop.body, True)
    flow, others = w.flow(loop), [each for each in stored_names([loop]) if each != name]
    if any(flow.is_live_after(each, loop) or flow.is_carried(each, loop) for each in others):
        raise NotFoldable
    source = Code(w.text(loop.iter)).within(OR)
    items = f"{Code(item).within(LAMBDA)} for {w.text(loop.target)} in {source}{clauses}"
    if body.form == "append" and isinstance(start, ast.List) and not start.elts:
        return f"[{items}]"
    if body.form == "add" and item == "1" and clauses.count(" if ") == 1:
        items = f"1{clauses} else 0 for {w.text(loop.target)} in {source}"
    if body.form == "add" and isinstance(start, ast.Constant) and start.value == 0:
        is_float = all(dtypes.kind(w.tensor(each).dtype) == "f" for each in body.items)
        if is_float or type(start.value) is int:
            return f"sum({items})"
    if body.form == "store" and not clauses and isinstance(start, ast.Call):
        return _filled(w, loop, body, start, items)
    raise NotFoldable


def _filled(w: Writer, loop: ast.For, body: _Body, buffer: ast.Call, items: str) -> str:
    """`np.zeros(n)` or `np.zeros_like(x)`, with a store at every index."""
    made, value = w.callee(buffer), w.value(buffer)
    is_blank = made.startswith(("np.zeros", "np.empty"))
    if not (is_blank and buffer.args and has_role(value, Role.ARRAY)):
        raise NotFoldable
    size = w.text(buffer.args[0])
    size = size.strip("[](),") if isinstance(buffer.args[0], ast.Tuple | ast.List) else size
    lengths = (f"len({size})", f"{size}.shape[0]") if made.endswith("like") else (size,)
    match loop.target, loop.iter:
        case ast.Name(id=index), ast.Call(args=[count]) if w.callee(loop.iter) == "builtins.range":
            counts = [w.text(count)]
        case ast.Tuple(elts=[ast.Name(id=index), _]), ast.Call(args=[rows], keywords=[]) if (
            w.callee(loop.iter) == "builtins.enumerate"
        ):
            counts = [f"len({w.text(rows)})", f"{w.text(rows)}.shape[0]"]
        case _:
            raise NotFoldable
    is_whole = index == body.index and any(count in lengths for count in counts)
    is_flat = w.rank(buffer) == 1 and all(w.rank(each) == 0 for each in body.items)
    if not (is_whole and is_flat and dtypes.is_known(value.dtype)):
        raise NotFoldable
    numpy = w.names.library("np")
    return f"{numpy}.array([{items}], {numpy}.{value.dtype.replace('bool', 'bool_')})"
