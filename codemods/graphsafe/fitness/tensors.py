"""What Python can do with an eager tensor, and not with a symbolic one that the rules cannot see."""

from __future__ import annotations

import ast
from collections.abc import Callable

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    Instance,
    Role,
    Scalar,
    Seq,
    StaticShape,
    Tensor,
    Value,
    has_role,
    is_none,
    is_symbolic,
    known,
    parts,
)
from graphsafe.analysis.program.flow import Flow
from graphsafe.fitness.region import (
    Held,
    Region,
    arguments_of,
    body_of,
    callee_name,
    is_unseen_tensor,
    may_be_tensor,
    value_at,
)
from graphsafe.knowledge import graph_calls
from graphsafe.knowledge.tf_ops import OPS

_NEEDS_VALUE = "it may need the value of a tensor"
_MAY_BE_NONE = "a size here may be None in a graph"
NO_RANK = "a graph would not know the rank of its input; set its shape first"
_BLIND_TO_NONE = ("as_list", "rank", "ndims", "assert_", "with_rank")
_TAKE_NONE = ("set_shape", "ensure_shape", "TensorShape", "TensorSpec", "set_loop_options", "len")


def check_uses(region: Region, was_numpy: Callable[[Frame], bool]) -> None:
    for frame, node in region.nodes():
        for test in _tests(node):
            _check_test(region, frame, test)
        if fault := _unseen_use(frame, node):
            raise Held(frame.module, fault, _NEEDS_VALUE)
        if isinstance(node, ast.Call):
            _check_ranks(region, frame, node)
            _check_conversion(region, frame, node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            divisor = value_at(frame, node.right)
            if (
                isinstance(divisor, Tensor)
                and divisor.symbolic
                and dtypes.kind(divisor.dtype) == "i"
                and was_numpy(frame)
            ):
                region.doubts.append(
                    Held(
                        frame.module, node, "TensorFlow fails on a divisor of 0, where NumPy warns"
                    )
                )
        if isinstance(node, ast.expr):
            _check_static_shape(region, frame, node)
    for frame in region.frames:
        _check_branches(frame)
        _check_autograph(region, frame)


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


def _check_test(region: Region, frame: Frame, test: ast.expr) -> None:
    value = value_at(frame, test)
    if is_unseen_tensor(frame, test):
        if not frame.mode.autograph or isinstance(frame.module.parent(test), ast.Assert):
            raise Held(frame.module, test, _NEEDS_VALUE)
        region.doubts.append(Held(frame.module, test, "it is taken to be one boolean"))
    elif isinstance(value, Tensor) and is_symbolic(value):
        if value.dtype != "bool" or shapes.rank(value.shape):
            raise Held(frame.module, test, "a graph can branch only on one boolean")
        if any(_is_static_size(frame, part) for part in ast.walk(test)):
            raise Held(
                frame.module,
                test,
                "a graph would build both branches, for a shape that may suit only one",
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
            is_view = (
                isinstance(source, ast.Call)
                and getattr(source.func, "attr", "") in graph_calls.CONTAINER_READERS
            )
            return source if is_unseen_tensor(frame, source) and not is_view else None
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


def _check_ranks(region: Region, frame: Frame, node: ast.Call) -> None:
    """Inside a py_function every shape is known, which is often what it is there for."""
    name, callee = callee_name(frame, node), value_at(frame, node.func)
    if not name.startswith(("tf.", "keras.")) and not isinstance(callee, Instance):
        return
    op = OPS.get(name)
    needs_rank = name.startswith(graph_calls.NEEDS_RANK)
    takes_any = not needs_rank and (
        name.endswith("_function") or (op and op.shape in graph_calls.RANKLESS_SHAPE_RULES)
    )
    for argument in arguments_of(node)[
        : 2 if name == "tf.boolean_mask" else 1 if needs_rank else None
    ]:
        value = value_at(frame, argument)
        shape = value.shape if isinstance(value, Tensor) else shapes.ANY
        if shapes.LOST in shape and not takes_any:
            raise Held(frame.module, node, NO_RANK)
        if (
            needs_rank
            and shape == shapes.ANY
            and frame.mode.data
            and may_be_tensor(frame, argument)
        ):
            region.doubts.append(Held(frame.module, node, "it needs a rank that is not in sight"))
    if name == "tf.unstack" and len(node.args) == 1 and all(k.arg != "num" for k in node.keywords):
        axis = next(
            (known(value_at(frame, k.value), 0) for k in node.keywords if k.arg == "axis"), 0
        )
        if not shapes.is_fixed(shapes.size(to_tensor(value_at(frame, node.args[0])).shape, axis)):
            raise Held(frame.module, node, "in a graph it needs a length that is static")


def _check_conversion(region: Region, frame: Frame, node: ast.Call) -> None:
    """AutoGraph makes int() and float() casts to 32 bits, which keep the shape."""
    if callee_name(frame, node) in ("builtins.int", "builtins.float") and node.args:
        value = value_at(frame, node.args[0])
        if isinstance(value, Tensor) and is_symbolic(value):
            if shapes.rank(value.shape):
                raise Held(frame.module, node, "in a graph it would not make a scalar")
            if dtypes.is_opaque(value.dtype):
                region.doubts.append(
                    Held(frame.module, node, "it narrows a dtype that is not in sight")
                )


def _check_static_shape(region: Region, frame: Frame, node: ast.expr) -> None:
    value, user = value_at(frame, node), frame.module.parent(node)
    if isinstance(node, ast.Attribute) and node.attr == "ndim":
        if shapes.LOST in getattr(value_at(frame, node.value), "shape", ()):
            raise Held(frame.module, node, NO_RANK)
    is_none_size = has_role(value, Role.DIM)
    if frame.mode.keras and not region.has_fixed_features and isinstance(value, StaticShape):
        picked = [
            value_at(frame, each)
            for each in ast.walk(user or node)
            if isinstance(each, ast.Subscript | ast.Name)
        ]
        if any(isinstance(each, Scalar) and each.type == "any" for each in picked):
            raise Held(frame.module, user or node, _MAY_BE_NONE)
    if (
        isinstance(value, StaticShape)
        and shapes.LOST in value.sizes
        and not isinstance(user, ast.Subscript)
    ):
        raise Held(frame.module, node, NO_RANK)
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
    if not (is_passed_on or is_message or is_layer_size):
        raise Held(frame.module, node, _MAY_BE_NONE)


def _check_branches(frame: Frame) -> None:
    """Both sides of a graph's branch must give tensors of one structure."""
    flow = Flow(frame.node)
    for statement, merges in frame.merges.items():
        for name, (first, second, _) in merges.items():
            if (
                first
                and second
                and isinstance(statement, ast.stmt)
                and not _are_alike(first, second)
            ):
                if flow.is_live_after(name, statement):
                    raise Held(
                        frame.module,
                        statement,
                        f"a graph cannot choose between the values of `{name}`",
                    )
    guard = next(
        (guard for _, _, guard in frame.returns if guard and is_symbolic(guard.test)), None
    )
    if guard and not all(_are_alike(frame.returns[0][1], value) for _, value, _ in frame.returns):
        raise Held(frame.module, guard.node, "a graph cannot choose between these results")


def _are_alike(first: Value, second: Value) -> bool:
    if is_none(first) or is_none(second):
        return is_none(first) and is_none(second)
    first, second = without_none(first), without_none(second)
    if isinstance(first, Seq) and isinstance(second, Seq):
        return len(parts(first)) == len(parts(second)) and all(
            map(_are_alike, parts(first), parts(second))
        )
    if isinstance(first, Tensor | Scalar) and isinstance(second, Tensor | Scalar):
        names = to_tensor(first).dtype, to_tensor(second).dtype
        return names[0] == names[1] or not all(map(dtypes.is_known, names))
    return first is second or not any(
        isinstance(side, Seq) or getattr(side, "cls", None) for side in (first, second)
    )


def _check_autograph(region: Region, frame: Frame) -> None:
    """AutoGraph gives up on a function with a walrus or a loop's `else`, and on all that it calls."""
    for node in body_of(frame) if frame.mode.autograph else ():
        if isinstance(node, ast.NamedExpr) or (
            isinstance(node, ast.For | ast.While) and node.orelse
        ):
            below = Region(region.analysis, [frame])
            if any(may_be_tensor(f, test) for f, inner in below.nodes() for test in _tests(inner)):
                raise Held(frame.module, node, "it turns AutoGraph off, which this code needs")
