"""What Python can do with an eager tensor, and not with a symbolic one that the rules cannot see."""

from __future__ import annotations

import ast
from collections.abc import Callable

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    Instance,
    Role,
    Scalar,
    StaticShape,
    Tensor,
    has_role,
    is_symbolic,
    known,
)
from graphsafe.fitness.checks import choices
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import (
    Region,
    arguments_of,
    callee_name,
    is_unseen_tensor,
    may_be_tensor,
    value_at,
)
from graphsafe.knowledge import registry

_NEEDS_VALUE = "it may need the value of a tensor"
_MAY_BE_NONE = "a size here may be None in a graph"
NO_RANK = "a graph would not know the rank of its input; set its shape first"
# Ops with these rules can surely be built for a tensor of unknown rank.
_RANKLESS_SHAPE_RULES = frozenset({
    "elementwise", "where", "reduce", "arg_reduce", "given", "scalar", "shape", "first", "expand",
    "squeeze", "stack", "concat", "add_n", "one_hot", "gather", "range", "vector",
})  # fmt: skip
_BLIND_TO_NONE = ("as_list", "rank", "ndims", "assert_", "with_rank")
_TAKE_NONE = ("set_shape", "ensure_shape", "TensorShape", "TensorSpec", "set_loop_options", "len")


def check_uses(region: Region, was_numpy: Callable[[Frame], bool]) -> Objections:
    for frame, node in region.nodes():
        for test in _tests(node):
            yield from _check_test(region, frame, test)
        if fault := _unseen_use(frame, node):
            yield Objection(Cause.NEEDS_VALUE, _NEEDS_VALUE, frame.module, fault)
        if isinstance(node, ast.Call):
            yield from _check_ranks(region, frame, node)
            yield from _check_conversion(region, frame, node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            divisor = value_at(frame, node.right)
            if (
                isinstance(divisor, Tensor)
                and divisor.symbolic
                and dtypes.kind(divisor.dtype) == "i"
                and was_numpy(frame)
            ):
                yield Objection(
                    Cause.ERROR_DIFFERS,
                    "TensorFlow fails on a divisor of 0, where NumPy warns",
                    frame.module,
                    node,
                )
        if isinstance(node, ast.expr):
            yield from _check_static_shape(region, frame, node)
    for frame in region.frames:
        yield from choices.check_branches(frame)


def _tests(node: ast.AST) -> list[ast.expr]:
    match node:
        case (
            ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test) | ast.Assert(test=test)
        ):
            return [test]
        case ast.UnaryOp(op=ast.Not(), operand=test):
            return [test]
        case ast.BoolOp(values=values):
            return values[:-1]
        case ast.comprehension(ifs=tests):
            return tests
    return []


def _check_test(region: Region, frame: Frame, test: ast.expr) -> Objections:
    value = value_at(frame, test)
    if is_unseen_tensor(frame, test):
        if not frame.mode.autograph or isinstance(frame.module.parent(test), ast.Assert):
            yield Objection(Cause.NEEDS_VALUE, _NEEDS_VALUE, frame.module, test)
        yield Objection(Cause.VALUE_UNSEEN, "it is taken to be one boolean", frame.module, test)
    elif isinstance(value, Tensor) and is_symbolic(value):
        if value.dtype != "bool" or shapes.rank(value.shape):
            yield Objection(
                Cause.SHAPES_DIFFER, "a graph can branch only on one boolean", frame.module, test
            )
        if any(_is_static_size(frame, part) for part in ast.walk(test)):
            yield Objection(
                Cause.SHAPES_DIFFER,
                "a graph would build both branches, for a shape that may suit only one",
                frame.module,
                test,
            )


def _is_static_size(frame: Frame, node: ast.AST) -> bool:
    name, value = callee_name(frame, node), value_at(frame, node)
    if name == "tf.size" and isinstance(node, ast.Call) and node.args:
        return not any(map(shapes.is_dynamic, to_tensor(value_at(frame, node.args[0])).shape))
    sizes = (
        value.sizes if isinstance(value, Tensor) and value.symbolic and value.shape == () else None
    )
    return name == "tf.rank" or bool(sizes and not shapes.is_dynamic(sizes[0]))


def _unseen_use(frame: Frame, node: ast.AST) -> ast.AST | None:
    match node:
        case ast.For(iter=source) | ast.comprehension(iter=source):
            is_view = isinstance(source, ast.Call) and registry.method_has(
                getattr(source.func, "attr", ""), "reads"
            )
            is_unseen = source in frame.facts and is_unseen_tensor(frame, source)
            return source if is_unseen and not is_view else None
        case ast.Subscript(value=owner, slice=index):
            is_python = not isinstance(value_at(frame, owner), Tensor) and not is_unseen_tensor(
                frame, owner
            )
            bounds = list(ast.iter_child_nodes(index)) if isinstance(index, ast.Slice) else [index]
            return (
                node if is_python and any(may_be_tensor(frame, bound) for bound in bounds) else None
            )
        case ast.Compare(left=item, ops=[ast.In() | ast.NotIn()]):
            return node if may_be_tensor(frame, item) else None
        case ast.JoinedStr(values=pieces):
            is_message = isinstance(frame.module.statement_of(node), ast.Raise | ast.Assert)
            shown = (piece.value for piece in pieces if isinstance(piece, ast.FormattedValue))
            return (
                node
                if not is_message and any(may_be_tensor(frame, each) for each in shown)
                else None
            )
        case ast.Attribute(value=owner, attr="T" | "size" | "device" | "flat"):
            is_called = getattr(frame.module.parent(node), "func", None) is node
            return node if not is_called and may_be_tensor(frame, owner) else None
    return None


def _check_ranks(region: Region, frame: Frame, node: ast.Call) -> Objections:
    """Inside a py_function every shape is known, which is often what it is there for."""
    name, callee = callee_name(frame, node), value_at(frame, node.func)
    if not name.startswith(("tf.", "keras.")) and not isinstance(callee, Instance):
        return
    op = registry.find(name)
    needs_rank = op.has("needs_rank")
    takes_any = not needs_rank and (name.endswith("_function") or op.shape in _RANKLESS_SHAPE_RULES)
    for argument in arguments_of(node)[
        : 2 if name == "tf.boolean_mask" else 1 if needs_rank else None
    ]:
        value = value_at(frame, argument)
        shape = value.shape if isinstance(value, Tensor) else shapes.ANY
        if shapes.LOST in shape and not takes_any:
            yield Objection(Cause.NOT_STATIC, NO_RANK, frame.module, node)
        if (
            needs_rank
            and shape == shapes.ANY
            and frame.mode.data
            and may_be_tensor(frame, argument)
        ):
            yield Objection(
                Cause.RANK_UNSEEN, "it needs a rank that is not in sight", frame.module, node
            )
    if name == "tf.unstack" and len(node.args) == 1 and all(k.arg != "num" for k in node.keywords):
        axis = next(
            (known(value_at(frame, k.value), 0) for k in node.keywords if k.arg == "axis"), 0
        )
        if not shapes.is_fixed(shapes.size(to_tensor(value_at(frame, node.args[0])).shape, axis)):
            yield Objection(
                Cause.NOT_STATIC, "in a graph it needs a length that is static", frame.module, node
            )


def _check_conversion(region: Region, frame: Frame, node: ast.Call) -> Objections:
    """AutoGraph makes int() and float() casts to 32 bits, which keep the shape."""
    if callee_name(frame, node) in ("builtins.int", "builtins.float") and node.args:
        value = value_at(frame, node.args[0])
        if isinstance(value, Tensor) and is_symbolic(value):
            if shapes.rank(value.shape):
                yield Objection(
                    Cause.SHAPES_DIFFER, "in a graph it would not make a scalar", frame.module, node
                )
            if dtypes.is_opaque(value.dtype):
                yield Objection(
                    Cause.DTYPE_UNSEEN,
                    "it narrows a dtype that is not in sight",
                    frame.module,
                    node,
                )


def _check_static_shape(region: Region, frame: Frame, node: ast.expr) -> Objections:
    value, user = value_at(frame, node), frame.module.parent(node)
    if isinstance(node, ast.Attribute) and node.attr == "ndim":
        if shapes.LOST in getattr(value_at(frame, node.value), "shape", ()):
            yield Objection(Cause.NOT_STATIC, NO_RANK, frame.module, node)
    is_none_size = has_role(value, Role.DIM)
    if frame.mode.keras and not region.has_fixed_features and isinstance(value, StaticShape):
        picked = [
            value_at(frame, each)
            for each in ast.walk(user or node)
            if isinstance(each, ast.Subscript | ast.Name)
        ]
        if any(isinstance(each, Scalar) and each.type == "any" for each in picked):
            yield Objection(Cause.NOT_STATIC, _MAY_BE_NONE, frame.module, user or node)
    if (
        isinstance(value, StaticShape)
        and shapes.LOST in value.sizes
        and not isinstance(user, ast.Subscript)
    ):
        yield Objection(Cause.NOT_STATIC, NO_RANK, frame.module, node)
    if not (is_none_size or (isinstance(value, StaticShape) and not shapes.is_static(value.sizes))):
        return
    while isinstance(user, ast.List | ast.Tuple | ast.keyword | ast.Starred):
        user = frame.module.parent(user)
    is_passed_on = isinstance(user, ast.Assign | ast.Subscript)
    if isinstance(user, ast.Attribute):
        is_passed_on = user.attr.startswith(_BLIND_TO_NONE)
    elif isinstance(user, ast.Call):
        is_followed = any(site is user for site, _ in frame.callees)
        is_passed_on = is_followed or ast.unparse(user.func).endswith(
            (*_TAKE_NONE, "list", "tuple")
        )
    elif isinstance(user, ast.Compare):
        is_passed_on = isinstance(user.ops[0], ast.Is | ast.IsNot)
    is_message = isinstance(frame.module.statement_of(node), ast.Raise)
    is_layer_size = (
        frame.mode.keras
        and region.has_fixed_features
        and isinstance(value, StaticShape)
        and not any(map(shapes.is_dynamic, value.sizes))
    )
    is_asserted = isinstance(frame.module.statement_of(node), ast.Assert) and not frame.mode.keras
    sizes = value.sizes if isinstance(value, StaticShape) else (shapes.DYNAMIC,)
    if is_passed_on or is_message or is_layer_size:
        return
    if (
        is_asserted
        and not frame.mode.data
        and all(n in (shapes.MORE, shapes.STATIC) or n >= 0 for n in sizes)
    ):
        reason = "a shape that an `assert` checks is taken to be static"
        yield Objection(Cause.VALUE_UNSEEN, reason, frame.module, node)
    else:
        yield Objection(Cause.NOT_STATIC, _MAY_BE_NONE, frame.module, node)
