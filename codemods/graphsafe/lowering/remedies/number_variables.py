"""A Python number that changes between the calls of a graph, as a tf.Variable."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Role, Scalar, has_role, is_hinted
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.translate import Translator
from graphsafe.lowering.remedies.number_places import Mention, place_of
from graphsafe.lowering.values.arithmetic import SYMBOLS
from graphsafe.rewrite.code import Code

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_UPDATES: dict[type, str] = {ast.Add: "assign_add", ast.Sub: "assign_sub"}
# Ops that take a scalar tensor wherever they take a number: in any dtype, or in their tensor's.
_TAKE_ANY = ("tf.cast", "tf.print", "tf.summary.scalar")
_TAKE_ALIKE = (
    "tf.add", "tf.subtract", "tf.multiply", "tf.pow", "tf.maximum", "tf.minimum",
    "tf.clip_by_value", "tf.clip_by_norm", "tf.nn.dropout",
)  # fmt: skip
_DRAWS = ("tf.random.normal", "tf.random.truncated_normal", "tf.random.uniform")
_DRAW_BOUNDS = ("mean", "stddev", "minval", "maxval")


def as_variable(w: Writer, node: ast.AST, frame: Frame, advice: str) -> None:
    """`advice` is for the owner, where that cannot be done."""
    is_number = w.holds(node, Scalar) or has_role(w.value(node), Role.NUMBER)
    if not (isinstance(node, Mention) and is_number):
        raise w.refusal(Cause.STALE_READ, advice)
    try:
        _rewrite(w, node, frame)
    except Refusal as refusal:
        objection = refusal.objection
        raise Refusal(*objection._replace(reason=f"{objection.reason}; {advice}")) from None


def _rewrite(w: Writer, node: Mention, frame: Frame) -> None:
    start, mentions = place_of(w, node, frame)
    writers = {
        mention: writer
        for module, nodes in mentions.items()
        for writer in [Translator(w.draft, module, nodes[0])]
        for mention in nodes
    }
    if writers[start].traced_frames(start):
        raise w.refusal(
            Cause.MAKES_VARIABLES, f"{writers[start].quoted(start)} is set under a trace"
        )
    _Number(start, writers).write()
    w.doubt(
        Cause.TYPE_CHANGES,
        f"`{last_word(node)}` becomes a tf.Variable, which checkpoints save and code out of sight may not expect",
    )


class _Number:
    def __init__(self, start: Mention, writers: dict[Mention, Translator]) -> None:
        self.start, self.writers = start, writers
        self.stores = [n for n in writers if not isinstance(n.ctx, ast.Load)]
        self.reads = [n for n in writers if isinstance(n.ctx, ast.Load)]
        self.changes_in_graph = any(writers[n].traced_frames(n) for n in self.stores)
        shown = [n for n in self.reads if not (writers[n].traced_frames(n) or self._is_update(n))]
        kinds = {self._kind_stored(store) for store in self.stores}
        if shown and "?" in kinds and "f" not in kinds:
            reason = f"whether `{last_word(start)}` stays an int is out of sight"
            raise writers[start].refusal(Cause.DTYPE_UNSEEN, reason)
        self.python = "int" if kinds == {"i"} else "float"
        # Eager code goes on seeing the very number that it stored.
        self.dtype = "int64" if self.python == "int" else "float64" if shown else "float32"

    def _kind_stored(self, store: Mention) -> str:
        w = self.writers[store]
        statement = w.near = w.module.statement_of(store)
        is_alone = len(getattr(statement, "targets", [store])) == 1
        if not (w.parent(store) is statement and is_alone and getattr(statement, "value", None)):
            reason = f"{w.quoted(statement)} could not assign to a tf.Variable"
            raise w.refusal(Cause.STALE_READ, reason)
        value = w.value(store)
        if isinstance(value, Scalar) and value.type in ("int", "float"):
            return value.type[0]
        if has_role(value, Role.NUMBER) and not value.symbolic and w.kind(store) in "if":
            return w.kind(store)
        if w.tensor(store).dtype == dtypes.UNKNOWN and not isinstance(value, Scalar):
            if not (is_hinted(value) or w.traced_frames(store) or store is self.start):
                return "?"
        raise w.refusal(Cause.STALE_READ, f"{w.quoted(statement)} stores no plain number")

    def _is_update(self, read: Mention) -> bool:
        """Is it in `x = x * 0.5`, which means the same for a variable?"""
        w = self.writers[read]
        whole = self._whole(w, read)
        return any(w.parent(whole) is w.parent(store) for store in self.stores)

    def _whole(self, w: Writer, node: ast.AST) -> ast.AST:
        """The arithmetic on Python numbers that a node is part of."""
        while True:
            match user := w.parent(node):
                case ast.UnaryOp(op=ast.USub()):
                    node = user
                case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
                    other = w.value(right if left is node else left)
                    if not (isinstance(other, Scalar) or has_role(other, Role.NUMBER)):
                        return node
                    if getattr(other, "symbolic", False) or getattr(other, "type", "") == "str":
                        return node
                    node = user
                case _:
                    return node

    def write(self) -> None:
        changes: dict[ast.stmt, tuple[Translator, dict[ast.AST, str]]] = {}
        for read in self.reads:
            w = self.writers[read]
            statement = w.near = w.module.statement_of(read)
            changes.setdefault(statement, (w, {}))[1][read] = self._read(w, read)
        for store in self.stores:
            w = self.writers[store]
            statement = w.near = w.module.statement_of(store)
            value = vars(statement)["value"]
            text = w.edit.splice(value, changes.pop(statement, (w, {}))[1])
            if store is self.start:
                w.edit.replace(value, self._variable(w, value, text))
            else:
                w.edit.replace(statement, self._assignment(w, statement, w.text(store), text))
        for w, reads in changes.values():
            for outer, inner in _by_outermost(w, reads).items():
                w.edit.add(
                    *w.source.span(outer),
                    w.edit.splice(outer, inner) if outer not in inner else inner[outer],
                )
        for w in set(self.writers.values()):
            self._drop_declarations(w)

    def _variable(self, w: Writer, value: ast.expr, text: str) -> str:
        owner = w.value(self.start.value) if isinstance(self.start, ast.Attribute) else None
        is_keras = isinstance(owner, Instance) and bool(keras.kind_of(owner))
        is_saved = (
            isinstance(owner, Instance)
            and owner.cls is not None
            and (
                w.analysis.world.keras == 2 if is_keras else "tf.Module" in owner.cls.external_bases
            )
        )
        if w.analysis.world.targets.exported and not is_saved:
            reason = "the project exports its graphs, and an export would not find this variable"
            raise w.refusal(Cause.BREAKS_TARGET, reason)
        bases = (n for n in ast.walk(w.scope_of(value)) if getattr(n, "attr", "") == "__init__")
        if is_keras and any(vars(base)["lineno"] > value.lineno for base in bases):
            reason = "Keras refuses a variable before the base class has been initialised"
            raise w.refusal(Cause.NOT_AT_HAND, reason)
        if self.python == "float" and Code(text).integer is not None:
            text += ".0"
        is_default = (self.dtype == "float32" and w.kind(value) == "f") or (
            self.dtype == "float32" and text.endswith(".0")
        )
        dtype = "" if is_default else w.fill(f"dtype=tf.{self.dtype}")
        return w.fill("tf.Variable($x, $dtype, trainable=False)", x=text, dtype=dtype)

    def _assignment(self, w: Writer, statement: ast.stmt, name: str, value: str) -> str:
        if not isinstance(statement, ast.AugAssign):
            return w.call(f"{name}.assign", value)
        if method := _UPDATES.get(type(statement.op)):
            return w.call(f"{name}.{method}", value)
        if not isinstance(statement.op, _ARITHMETIC):
            raise w.refuse_use(statement)
        return w.fill(f"{name}.assign({name} {SYMBOLS[type(statement.op)]} $x)", x=value)

    def _drop_declarations(self, w: Writer) -> None:
        """Nothing binds the name there any more."""
        scopes = {w.scope_of(n) for n in self.stores if self.writers[n] is w}
        for scope in scopes - {w.scope_of(self.start)}:
            for node, following in zip(vars(scope)["body"], vars(scope)["body"][1:], strict=False):
                if isinstance(node, ast.Global | ast.Nonlocal) and node.names == [
                    last_word(self.start)
                ]:
                    start, end = w.source.span(node)[0], w.source.span(following)[0]
                    if "#" not in w.source.text[start:end] and isinstance(self.start, ast.Name):
                        w.edit.add(start, end, "")

    def _read(self, w: Writer, read: Mention) -> str:
        text = w.text(read)
        if self._is_update(read):
            return text
        if not w.traced_frames(read):
            return (
                text
                if w.callee(w.parent(read)) == f"builtins.{self.python}"
                else w.call(self.python, text)
            )
        whole = self._whole(w, read)
        wanted = set(self._dtypes_met(w, whole))
        if not wanted and (self.python == "float" or whole is read):
            return text
        if len(wanted) != 1:
            raise w.refuse_use(w.parent(whole))
        [dtype] = wanted
        if self.python == "int" and whole is not read and not dtype.startswith("float"):
            if w.kind(whole) != "i" or not dtypes.is_known(dtype):
                raise w.refuse_use(whole)
        if dtype == self.dtype:
            return text
        return w.call("tf.cast", text, w.fill(f"tf.{dtype}") if dtypes.is_known(dtype) else dtype)

    def _dtypes_met(self, w: Writer, number: ast.AST) -> Iterator[str]:
        """A Python number takes the dtype of the tensor that it meets, and a variable must be cast."""
        user = w.parent(number)
        call = w.parent(user) if isinstance(user, ast.keyword) else user
        match user:
            case (
                ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right])
            ) if isinstance(getattr(user, "op", None), _ARITHMETIC) or isinstance(
                getattr(user, "ops", [None])[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE
            ):
                yield _dtype_of(w, right if left is number else left, user)
            case ast.AugAssign(target=target, op=op) if isinstance(op, _ARITHMETIC):
                yield _dtype_of(w, target, user)
            case ast.Return() if not self.changes_in_graph and all(
                frame in w.analysis.traces_entering for frame in w.traced_frames(number)
            ):
                if len(w.traced_frames(number)) < len(w.frames(number)):
                    raise w.refuse_use(user)
            case _ if w.callee(call) in _TAKE_ANY:
                return
            case _ if w.callee(call) in _TAKE_ALIKE:
                tensors = [each for each in vars(call)["args"] if w.is_real(each)]
                yield _dtype_of(w, tensors[0] if tensors else number, call)
            case ast.keyword(arg=name) if name in _DRAW_BOUNDS and w.callee(call) in _DRAWS:
                yield _dtype_of(w, call, call)
            case _:
                raise w.refuse_use(user)


def _dtype_of(w: Writer, tensor: ast.AST, user: ast.AST) -> str:
    """Its name, or else code that gives it."""
    if not (w.is_real(tensor) or is_hinted(w.value(tensor))):
        raise w.refuse_use(user)
    if dtypes.is_known(dtype := w.dtype_of(tensor)):
        return dtype
    if w.is_real(tensor) and Code(w.text(tensor)).is_simple:
        return f"{w.text(tensor)}.dtype"
    alike = (n for n in ast.walk(tensor) if isinstance(n, ast.Name | ast.Attribute))
    for node in alike:
        if (
            w.is_real(node)
            and Code(w.text(node)).is_simple
            and w.scope_of(node) is w.scope_of(user)
        ):
            if dtypes.same(w.dtype_of(node), dtype):
                return f"{w.text(node)}.dtype"
    raise w.refusal(Cause.DTYPE_UNSEEN, f"the dtype needed at {w.quoted(user)} is not in sight")


def _by_outermost(w: Writer, reads: dict[ast.AST, str]) -> dict[ast.AST, dict[ast.AST, str]]:
    """An f-string is rewritten as a whole."""
    grouped: dict[ast.AST, dict[ast.AST, str]] = {}
    for read, text in reads.items():
        strings = [above for above in w.module.ancestors(read) if isinstance(above, ast.JoinedStr)]
        grouped.setdefault(strings[-1] if strings else read, {})[read] = text
    return grouped
