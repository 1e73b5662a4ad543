"""The expressions of a step that its caller evaluates, and hands over as arguments.

Python and NumPy then compute them as they always did, with their own dtypes and draws.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    MISSING,
    UNKNOWN,
    Dict,
    Instance,
    Method,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Value,
    has_role,
    is_real,
    known,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.fitness.objections import Cause, Objection, Objections, spelling
from graphsafe.fitness.region import arguments_of, callee_name, leaves_of
from graphsafe.inputs.source import position
from graphsafe.knowledge import registry
from graphsafe.migrate.extraction.blocks import Block

_PLAIN = (
    ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp,
    ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.ListComp,
)  # fmt: skip
_MAY_NOT_RUN = (
    ast.Lambda, ast.FunctionDef, ast.JoinedStr, ast.For, ast.While, ast.Try, ast.Match, ast.Assert,
    ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp,
)  # fmt: skip

_TAKE_INDICES = ("tf.gather", "tf.gather_nd", "tf.nn.embedding_lookup")


class Hoisting:
    def __init__(self, block: Block, changing: set[str], stored: set[str], receiver: str) -> None:
        """`changing` are the names that differ between calls, and `stored` those that it binds."""
        self._block, self._changing, self._stored = block, changing, stored
        self._receiver = receiver

    def within(self, node: ast.AST) -> Iterator[ast.expr]:
        """The largest ones, among those that run whenever the node does."""
        if isinstance(node, ast.expr) and self._is_for_caller(node):
            yield node
            return
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If | ast.IfExp | ast.BoolOp):
            children = [node.values[0] if isinstance(node, ast.BoolOp) else node.test]
        elif isinstance(node, _MAY_NOT_RUN):
            children = []
        for child in children:
            yield from self.within(child)

    def _is_for_caller(self, node: ast.expr) -> bool:
        if self.conversion(node) or self._converts_a_list(node):
            return True
        if isinstance(node, ast.Name) or isinstance(getattr(node, "ctx", 0), ast.Store | ast.Del):
            return False
        if isinstance(node, ast.Attribute) and has_role(self._value(node), Role.TENSOR):
            return self._changes(node) and self._is_plain(node.value)
        parts = list(ast.walk(node))
        if self._is_number(node):
            if isinstance(node, ast.BinOp) and known(self._value(node)) is not MISSING:
                return False
            varies = any(self._changes(part) and self._is_number(part) for part in parts)
            return (varies or self.draws(node)) and self._is_plain(node)
        return self._is_worth_it(node, parts) and self._is_plain(node)

    def _is_list_of_data(self, node: ast.AST) -> bool:
        """As an argument, such a list would bring a new trace with each new length or number."""
        value = self._value(node)
        is_list = isinstance(value, Stack) or (isinstance(value, Seq) and value.kind == "list")
        if not (is_list and isinstance(node, ast.Name | ast.Attribute) and self._changes(node)):
            return False
        return self._is_plain(node) and all(
            leaf is UNKNOWN or isinstance(leaf, Scalar) or has_role(leaf, Role.ARRAY, Role.NUMBER)
            for leaf in leaves_of(value)
        )

    def _converts_a_list(self, node: ast.AST) -> bool:
        """Is it an op on such a list and on constants, as `tf.one_hot(actions, 3)` is?"""
        record = registry.find(callee_name(self._block.frames[0], node))
        if not (isinstance(node, ast.Call) and record.has("op") and record.effect == "pure"):
            return False
        given = arguments_of(node)
        return any(map(self._is_list_of_data, given)) and all(map(self._is_plain, given))

    def conversion(self, node: ast.AST) -> str:
        """The template with which the caller converts a list, as the op that it meets did."""
        if not self._is_list_of_data(node):
            return ""
        user = self._block.module.parent(node)
        if isinstance(user, ast.BinOp):
            other = self._value(user.right if user.left is node else user.left)
            dtype = other.dtype if isinstance(other, Tensor) and is_real(other) else dtypes.UNKNOWN
            is_float = dtypes.is_known(dtype) and dtypes.kind(dtype) == "f"
            return f"tf.convert_to_tensor($x, tf.{dtype})" if is_float else ""
        if isinstance(user, ast.Call) and callee_name(self._block.frames[0], user) in _TAKE_INDICES:
            return "tf.convert_to_tensor($x)" if user.args[1:2] == [node] else ""
        return ""

    def _is_worth_it(self, node: ast.expr, parts: list[ast.AST]) -> bool:
        """Arithmetic on floats reads better in the step, and comes out the same there."""
        value = self._value(node)
        is_array = all(has_role(leaf, Role.ARRAY) for leaf in keras.leaves(value))
        changing = [self._value(part) for part in parts if self._changes(part)]
        match node:
            case ast.Subscript(value=owner, slice=index) if any(
                map(self._changes, ast.walk(index))
            ):
                source = self._value(owner)
                is_item = isinstance(source, Seq | Dict) and has_role(value, Role.TENSOR)
                return is_array or is_item or source is UNKNOWN
            case ast.Subscript() | ast.List() | ast.Tuple():
                return False
            case ast.BinOp(left=left, op=ast.Sub(), right=ast.Name() as right) if value is UNKNOWN:
                return known(self._value(left)) == 1 and self._changes(right)  # a bool array?
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                arrays = (each for each in changing if has_role(each, Role.ARRAY))
                return is_array and any(dtypes.kind(each.dtype) != "f" for each in arrays)
            case ast.Call() if callee_name(self._block.frames[0], node).startswith("np."):
                is_array |= value is UNKNOWN
        return is_array and (bool(changing) or self.draws(node))

    def _value(self, node: ast.AST) -> Value:
        return without_none(self._block.value(node))

    def _is_number(self, node: ast.AST) -> bool:
        value = self._block.value(node)
        is_plain = isinstance(value, Scalar) and value.type in ("int", "float", "bool")
        return is_plain or has_role(value, Role.NUMBER)

    def _changes(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            is_of_batch = getattr(node.value, "id", "") in self._changing - {self._receiver}
            if is_of_batch and has_role(self._value(node), Role.ARRAY, Role.TENSOR):
                return True
            is_set = node.attr in self._block.module.stored_after_construction
            return is_set or self._is_filled(node)
        is_holder = isinstance(self._value(node), Instance) and not _is_table(self._value(node))
        return getattr(node, "id", "") in self._changing and not is_holder

    def _is_filled(self, node: ast.Attribute) -> bool:
        """`self.rows[i] = row`, or `self.rows.append(row)`."""
        module = self._block.module
        users = (module.parent(use) for use in module.spelt[node.attr])
        return any(
            (isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Store))
            or (isinstance(user, ast.Attribute) and registry.mutates(user.attr))
            for user in users
        )

    def _is_plain(self, node: ast.AST) -> bool:
        """It needs nothing that the step computes, and no tape could record it."""
        match node:
            case ast.Attribute(ast.Name(id=name), "shape"):
                return name not in self._stored
            case ast.Call(func=function):
                given = (*node.args, *node.keywords, *ast.iter_child_nodes(function))
                return self._is_plain_call(node) and all(map(self._is_plain, given))
            case ast.expr():
                is_free = getattr(node, "id", "") not in self._stored
                holds_tensor = isinstance(node, ast.Name) and is_real(self._value(node))
                is_picked = isinstance(node, ast.Subscript) and not is_real(self._value(node.value))
                is_tensor = holds_tensor or (is_real(self._value(node)) and not is_picked)
                if not (isinstance(node, _PLAIN) and is_free) or is_tensor or self._is_traced(node):
                    return False
        return all(map(self._is_plain, ast.iter_child_nodes(node)))

    def _is_traced(self, node: ast.AST) -> bool:
        """A variable, or a property, whose code may compute with one."""
        is_variable = any(has_role(leaf, Role.VARIABLE) for leaf in keras.leaves(self._value(node)))
        frames = self._block.frames
        return is_variable or any(site is node for frame in frames for site, _ in frame.callees)

    def _is_plain_call(self, call: ast.Call) -> bool:
        if self._is_draw(call):
            return self._may_draw_first
        callee = self._block.value(call.func)
        if isinstance(callee, Method):
            record = registry.method(callee.name, "array")
            is_of_array = (
                has_role(callee.receiver, Role.ARRAY) and record and record.effect == "pure"
            )
            return bool(is_of_array) or (_is_table(callee.receiver) and callee.name == "to_numpy")
        record = registry.find(callee_name(self._block.frames[0], call))
        is_pure = record.effect == "pure" and all(each.arg != "out" for each in call.keywords)
        return is_pure and record.library in ("builtins", "math", "np")

    def _is_draw(self, node: ast.AST) -> bool:
        callee = self._block.value(node.func) if isinstance(node, ast.Call) else UNKNOWN
        name = callee_name(self._block.frames[0], node)
        if isinstance(callee, Method):
            maker = getattr(callee.receiver, "external", "")
            is_generator = registry.find(maker).family == "generator"
            name = f"{maker.rpartition('.')[0]}.{callee.name}" if is_generator else ""
        record = registry.find(name)
        return (
            record.effect == "random" and record.library in ("np", "random") and bool(record.dtype)
        )

    def draws(self, node: ast.AST) -> bool:
        return any(map(self._is_draw, ast.walk(node)))

    @cached_property
    def _may_draw_first(self) -> bool:
        """The draws must keep their order, also with those of the statements that stay behind."""
        block = self._block
        sites = [position(n) for n in walk_scope(block.moved(), ()) if self._is_draw(n)]
        passed = [each for each in block.before if position(each) > min(sites)]
        passed += [each for each in block.after if position(each) < max(sites)]
        return not (any(map(self.draws, passed)) or block.calls_below(passed))

    def doubts(self, node: ast.AST) -> Objections:
        """A tape does not record what is computed from a variable before it opens."""
        block = self._block
        for each in filter(self._is_list_of_data, ast.walk(node)):
            is_converted = self.conversion(node) or self._converts_a_list(node)
            if is_converted and UNKNOWN in leaves_of(block.value(each)):
                reason = f"`{spelling(block.module, each)}` is taken to hold data, and no variable"
                yield Objection(Cause.VALUE_UNSEEN, reason, block.module, node)
        source = node.value if isinstance(node, ast.Subscript) else getattr(node, "right", node)
        if not isinstance(source, ast.Call) and block.value(source) is UNKNOWN:
            reason = f"`{spelling(block.module, source)}` is taken to be data, and no variable"
            yield Objection(Cause.VALUE_UNSEEN, reason, block.module, node)

    def name_for(self, node: ast.expr) -> str:
        names = (each for each in walk_scope([node], ()) if self._changes(each))
        source = next((w for each in names if (w := last_word(each)) != self._receiver), "").strip(
            "_"
        )
        user = self._block.module.parent(node)
        match node:
            case ast.Name(id=word):
                return word
            case ast.Call(func=ast.Attribute(attr="one_hot")):
                return f"one_hot_{source}"
            case ast.Call() if self._converts_a_list(node):
                return source
            case ast.Attribute(value=owner, attr=word):
                return _source_word(owner) if _is_table(self._value(owner)) else word.lstrip("_")
            case ast.Subscript(slice=index) if word := _source_word(node.value):
                is_one = self._is_number(node) or getattr(self._value(node), "shape", None) == ()
                key = last_word(index) if isinstance(index, ast.Name) else ""
                is_named = isinstance(node.value, ast.Call) and key
                return (
                    f"{key}_{word}" if is_named else f"{word}_item" if is_one else f"{word}_batch"
                )
            case ast.ListComp(generators=[first, *_]) if word := last_word(first.iter):
                return f"{word}_batch"
            case ast.BinOp(ast.Constant(1), ast.Sub(), ast.Name() | ast.Attribute() as right):
                return f"one_minus_{last_word(right).strip('_')}"
            case _ if self.draws(node):
                return (
                    "noise"
                    if "norm" in ast.unparse(node) or "randn" in ast.unparse(node)
                    else "draw"
                )
            case ast.Call() if not self._is_number(node):
                return _source_word(node) or source
        value = self._block.value(node)
        if "bool" in (getattr(value, "type", ""), getattr(value, "dtype", "")):
            return f"{source}_condition"
        if isinstance(user, ast.BinOp) and isinstance(user.op, ast.Mult):
            weighed = last_word(user.right if user.left is node else user.left)
            return f"{weighed}_weight" if weighed else f"{source}_factor"
        return f"{source}_term"


def _is_table(value: Value) -> bool:
    return isinstance(value, Instance) and value.external.startswith("pd.")


def _source_word(node: ast.AST) -> str:
    """`states`, for `self.states`, `data["states"][rows]` and `np.vstack(states).astype(float)`."""
    match node:
        case ast.Subscript(slice=ast.Constant(str(key)) | ast.List([ast.Constant(str(key))])):
            return key.lower() if key.isidentifier() else _source_word(node.value)
        case ast.Subscript(value=inner):
            return _source_word(inner)
        case ast.List(items) | ast.Tuple(items) if (
            len(set(map(_source_word, items)) - {""}) == len(items) == 2
        ):
            return "_and_".join(map(_source_word, items))
        case ast.Call(func=ast.Attribute(value=owner, attr=word), args=arguments):
            is_method = bool(registry.method(word, "array")) and last_word(owner) not in (
                "np",
                "numpy",
            )
            if is_method or word == "to_numpy":
                return _source_word(owner)
            return (_source_word(arguments[0]) if arguments else "") or word
        case ast.List([first, *_]) | ast.Tuple([first, *_]) if word := _source_word(first):
            return f"{word}_joined"
    return last_word(node).strip("_").lower()
