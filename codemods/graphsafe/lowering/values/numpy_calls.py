"""NumPy and `math` calls, from their records in knowledge/."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import (
    Role,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    has_role,
    is_none,
    is_real,
    parts,
)
from graphsafe.analysis.models.numpy import operand_dtype
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record
from graphsafe.knowledge.tensorflow import NARROW_KERNELS
from graphsafe.lowering.core.casts import as_dtype, cast, spell, sure_tensor
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic, conditions, numpy_edges, numpy_special, sizes
from graphsafe.lowering.values.draws import shape_argument
from graphsafe.lowering.values.numpy_special import NumpyCall


def detached(w: Writer, node: ast.expr, use: ast.AST) -> str:
    """A tensor as NumPy gets it: cut off from the gradient, where that could matter."""
    text, value = w.code(node), w.value(node)
    held = [value.item] if isinstance(value, Stack) else parts(value) or [value]
    floats = [part for part in held if is_real(part) and dtypes.kind(w.dtype(part)) in "f?"]
    if floats and w.has_gradients(node) and _passes_gradient(w, use):
        return w.call("tf.stop_gradient", text)
    if has_role(value, Role.VARIABLE) and not _assigns_to_variable(w, w.parent(use)):
        return w.call("tf.convert_to_tensor", text)  # its value now, whatever is assigned later
    return text


def _passes_gradient(w: Writer, use: ast.AST, depth: int = 3) -> bool:
    """False where the value only ends in integers, in booleans or in a variable."""
    while isinstance(use, ast.expr):
        value = w.value(use)
        if isinstance(value, Tensor) and dtypes.kind(w.dtype(value)) in "bis":
            return False
        callee = registry.find(w.callee(use))
        if callee.has("no_gradient") and w.callee(use).endswith(callee.name):  # not by a synonym
            return False
        use = w.parent(use)
        if _assigns_to_variable(w, use):
            return False
        if isinstance(use, ast.List | ast.Tuple | ast.Dict | ast.Lambda | ast.NamedExpr) or (
            isinstance(use, ast.Call) and not w.lifted(use) and w.callee(use) != "tf.stop_gradient"
        ):
            break
    match use:
        case ast.Assign(targets=[ast.Name() as name]) if depth and _is_local(w, name):
            return any(_passes_gradient(w, each, depth - 1) for each in w.flow(use).readers(name))
    return True


def _assigns_to_variable(w: Writer, node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="assign" | "assign_add" | "assign_sub")):
            return has_role(w.value(owner), Role.VARIABLE)
    return False


def _is_local(w: Writer, name: ast.Name) -> bool:
    is_declared = any(name.id in frame.outer_names for frame in w.frames(name))
    return isinstance(w.scope_of(name), ast.FunctionDef) and not is_declared


def to_host(w: Writer, call: ast.Call, tensor: ast.expr) -> str:
    """`tensor.numpy()`."""
    if not w.holds(tensor, Tensor):
        w.plan.overrides[tensor] = w.code(tensor)
        if w.has_gradients(call) and _passes_gradient(w, call):
            return w.call("tf.stop_gradient", w.plan.overrides[tensor])
    return detached(w, tensor, call)


def function(w: Writer, call: ast.Call, name: str) -> str:
    short = name.removeprefix("np.")
    if short in dtypes.NAMES and len(call.args) == 1:
        return translate(w, registry.find("np.astype"), call, {"x": call.args[0]})
    if short == "prod" and len(call.args) == 1 and w.holds(call.args[0], StaticShape):
        count = w.call("tf.reduce_prod", sizes.whole_shape(w, call.args[0]))
        return cast(w, count, "int32", w.dtype_of(call))
    if short in ("shape", "ndim") and len(call.args) == 1:
        x = call.args[0]
        return w.fill("$x.shape", x=sure_tensor(w, x)) if short == "shape" else _rank(w, x)
    if short in ("where", "nonzero") and len(call.args) == 1:
        return w.fill("tf.unstack(tf.where($x), axis=1)", x=conditions.truth(w, call.args[0]))
    if short == "frombuffer" and w.holds(call, Tensor):
        given = w.arguments(call, ["buffer", "dtype"])
        if set(given) == {"buffer", "dtype"} and w.dtype_of(given["buffer"]) == "string":
            return w.call("tf.io.decode_raw", w.code(given["buffer"]), spell(w, w.dtype_of(call)))
    if short == "split" and w.holds(call, Seq) and len(call.args) + len(call.keywords) <= 3:
        given = w.arguments(call, ["x", "count", "axis"])
        axis = f"axis={w.code(given['axis'])}" if "axis" in given else ""
        return w.call("tf.split", detached(w, given["x"], call), w.code(given["count"]), axis)
    op = registry.find(name)
    if not op.template:
        raise w.refusal(
            Cause.USE_HAS_NO_FORM,
            f"the value reaches {w.quoted(call)}, and graphsafe knows no graph form of {name}",
            call,
        )
    return translate(w, op, call, w.arguments(call, op.parameters))


def nonzero_axis(w: Writer, node: ast.Subscript) -> str | None:
    """`np.where(mask)[0]`."""
    mask = sole_argument(w, node.value, "np.where", "np.nonzero")
    if mask and isinstance(node.slice, ast.Constant):
        return w.fill(
            "tf.where($x)[:, $axis]", x=conditions.truth(w, mask), axis=w.code(node.slice)
        )
    return None


def method(w: Writer, call: ast.Call, receiver: ast.expr, name: str) -> str:
    if name in ("item", "tolist") and not call.args:
        return _as_python(w, call, receiver, name)
    op = registry.method(name, "array")
    if not (op and op.template):
        raise w.refuse_use(call)
    if name in ("reshape", "transpose") and len(call.args) > 1:
        listed = ", ".join(as_dtype(w, size, "int32") for size in call.args)
        return w.call(f"tf.{name}", detached(w, receiver, call), f"[{listed}]")
    return translate(
        w, op, call, {op.parameters[0]: receiver, **w.arguments(call, op.parameters[1:])}
    )


def _as_python(w: Writer, call: ast.Call, receiver: ast.expr, name: str) -> str:
    if not w.holds(call, Tensor | Stack):
        raise w.refusal(Cause.RANK_UNSEEN, f"the rank of {w.quoted(receiver)} is not in sight")
    text = detached(w, receiver, call)
    if name == "item" and w.rank(receiver) != 0:
        text = w.fill("tf.reshape($x, [])", x=text)
    return as_number(w, receiver, text, w.dtype_of(call))


def as_number(w: Writer, node: ast.expr, text: str, dtype: DType) -> str:
    """Hold a tensor's values as this fix holds Python numbers, without narrowing them."""
    current = w.dtype_of(node)
    fits_float32 = current in ("bool", "float32") or 0 < dtypes.bits(current) <= 16
    fits_float32 |= dtypes.kind(current) == "i" and w.is_small(node)
    if dtypes.kind(dtype) == "f" and not fits_float32:
        w.need_float64()
    is_wide = current in ("int64", "uint32", "uint64") or (
        not dtypes.is_known(current) and dtypes.kind(current) != "f"
    )
    if is_wide and dtypes.kind(dtype) == "i" and not w.is_small(node):
        w.need_int64()
    return cast(w, text, current, dtype)


def translate(w: Writer, op: Record, call: ast.Call, named: dict[str, ast.expr]) -> str:
    given = {op.parameter(key): node for key, node in named.items()}
    defaults = {"ddof": 0, "n": 1, "keepdims": False, "copy": True, "kind": "stable"}
    flattens = "axis" in given and is_none(w.value(given["axis"]))
    given = {
        key: node
        for key, node in given.items()
        if not is_none(w.value(node))
        and not (key in defaults and isinstance(node, ast.Constant) and node.value == defaults[key])
    }
    unsupported = (set(given) - set(op.parameters)) | (set(given) & {"out", "n", "weights"})
    if unsupported or (flattens and op.name in ("sort", "argsort", "concatenate")):
        raise w.refusal(
            Cause.USE_HAS_NO_FORM,
            f"graphsafe knows no graph form of {w.quoted(call)} with these arguments",
            call,
        )
    result = w.value(call)
    if not isinstance(result, Tensor):
        raise w.refuse_use(call)
    nodes = [given[key] for key in op.operands if key in given]
    values = [w.value(node) for node in nodes]
    if any(
        w.holds_lifted(value) and not isinstance(value, Tensor | Seq | Stack) for value in values
    ):
        raise w.refuse_use(call)
    promoted = operand_dtype(op, values)
    is_matrix_op = op.name in ("tril", "triu")
    if (promoted == "bool" and op.has("no_booleans")) or (
        is_matrix_op and w.rank(nodes[0]) in (0, 1)
    ):
        raise w.refuse_use(call)
    dtype = dtypes.under_rule(op.operand_dtype, promoted)
    if op.operand_dtype == "number" and (
        dtype == "bool"
        or (dtypes.kind(dtype) == "i" and 0 < dtypes.bits(dtype) < 32)
        or dtypes.is_unsigned(dtype)
    ):
        has_kernel = dtype in NARROW_KERNELS.get(op.name, ()) and not _is_converted(w, call)
        dtype = dtype if has_kernel else "int32" if dtypes.bits(dtype) < 32 else "int64"
    if "dtype" in given and op.operand_dtype != "same":
        dtype = to_dtype(w.value(given["dtype"]), numpy=True) or dtype
    if values:
        needs_float = op.operand_dtype in ("float", "mean", "sum") or "float" in map(
            python_type, values
        )
        arithmetic.note_unknown_dtypes(w, values, call, needs_float)
    if "dtype" in given and to_dtype(w.value(given["dtype"]), numpy=True) is None:
        raise w.refusal(Cause.DTYPE_UNSEEN, f"the dtype in {w.quoted(call)} is not in sight")
    for node in () if op.has("no_gradient") else nodes:
        for item in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
            if not w.lifted(item) or w.holds(item, Stack):
                w.plan.overrides[item] = detached(w, item, call)
    if op.name == "where" and call in w.plan.natural:
        dtype = w.plan.natural.pop(call)
        result = replace(result, dtype=dtype)
    if op.name in ("mean", "average") and dtypes.kind(dtype) == "?" and w.analysis.world.what_if:
        # On integers tf.reduce_mean would truncate, and this code gives the right answer today.
        op = op._replace(template=f"{w.names.helper('_mean')}($x, $rest)")
    context = NumpyCall(w, call, op, given, dtype, result.dtype)
    numpy_edges.check(context)
    arithmetic.check_kernel(w, call, op.name, dtype)
    text, made = numpy_special.write(context) if op.template == "*" else _from_template(context)
    return text if made == result.dtype else cast(w, text, made, result.dtype)


def _is_converted(w: Writer, call: ast.Call) -> bool:
    """XLA and TFLite have kernels of their own."""
    return w.under_xla(call) or w.analysis.world.targets.tflite


def _from_template(c: NumpyCall) -> tuple[str, DType]:
    w, op = c.w, c.op
    parts_by_name = {
        key: c.operand(key) if key in op.operands else w.code(node)
        for key, node in c.given.items()
        if key != "shape"
    }
    if "shape" in c.given:
        parts_by_name["shape"] = shape_argument(w, c.given["shape"])
    if numpy_edges.is_checked_for_items(c):
        parts_by_name["x"] = w.call(w.names.helper("_nonempty"), parts_by_name["x"], c.code("axis"))
    if op.template.count("$x") > 1 or "ddof" in c.given:
        parts_by_name["x"] = w.reusable(parts_by_name["x"], "values")
    if "$flat" in op.template:
        x = parts_by_name["x"]
        parts_by_name["flat"] = x if "axis" in c.given else c.flat(x)
    if "$math" in op.template:
        parts_by_name["math"] = w.names.library("math")
    if op.name == "tensordot":
        parts_by_name.setdefault("axes", "2")
    missing = [key for key in op.operands if key not in parts_by_name]
    if missing or any(w.is_tensor(c.given[key]) for key in ("axis", "keepdims") if key in c.given):
        raise w.refuse_use(c.call)
    text = w.fill(_exact_template(c), **parts_by_name, rest=c.rest())
    if "ddof" in c.given:
        text = numpy_special.with_ddof(c, parts_by_name["x"])
    return text, c.dtype if op.dtype in ("same", "operand") else op.dtype


def _exact_template(c: NumpyCall) -> str:
    """The op by way of a helper, where alone it would differ for NaN or for float16."""
    function, _, arguments = c.op.template.partition("(")
    if c.op.name in ("argmax", "argmin") and not numpy_edges.is_finite(c.w, c.given["x"]):
        if not c.w.names.is_for_any_backend():
            return f"{c.w.names.helper('_place_of')}({function}, {arguments}"
        c.w.doubt(Cause.NAN_DIFFERS, f"{c.w.quoted(c.call)} finds a NaN, and keras.ops may not")
    if numpy_edges.is_widened(c) and function.startswith("tf."):
        return f"{c.w.names.helper('_widened')}({function}, {arguments}"
    return c.op.template


def math_function(w: Writer, call: ast.Call, name: str) -> str:
    short = name.removeprefix("math.")
    if (
        call.keywords
        or not call.args
        or not all(w.holds(a, Tensor) or python_type(w.value(a)) for a in call.args)
    ):
        raise w.refuse_use(call)
    for argument in call.args:
        if w.is_real(argument):
            w.plan.overrides[argument] = detached(w, argument, call)
    if rounding := registry.find(name).template:
        return rounded(w, call.args[0], rounding)
    w.need_float64()
    numpy_edges.check_math(w, call, name)
    dtype = w.width.float
    codes = [
        as_dtype(w, argument, dtype, strong=not index) for index, argument in enumerate(call.args)
    ]
    if short == "log" and len(codes) == 2:
        base = as_dtype(w, call.args[1], dtype, strong=True)
        return w.fill("tf.math.log($x) / tf.math.log($base)", x=codes[0], base=base)
    op = registry.find(f"np.{short}")
    if op.shape != "elementwise" or op.template == "*" or len(codes) != len(op.operands):
        raise w.refuse_use(call)
    return w.fill(
        op.template,
        **dict(zip(op.operands, codes, strict=True)),
        math=w.names.library("math") if "$math" in op.template else "0",
    )


def rounded(w: Writer, node: ast.expr, pattern: str) -> str:
    """A Python int from a number."""
    current, target = w.dtype_of(node), w.width.int
    if dtypes.kind(current) != "f":
        if dtypes.kind(current) == "?" and pattern != "$x":
            w.doubt(
                Cause.DTYPE_UNSEEN,
                f"the dtype of {w.quoted(node)} is not in sight, and is taken to be a float",
                may_fail=True,
            )
        else:
            return as_number(w, node, w.code(node), target)
    value = w.value(node)
    if has_role(value, Role.NUMBER) and w.lifted(node) and not isinstance(node, ast.Call):
        w.need_float64()
    if not w.is_small(node):
        w.need_int64()
    numpy_edges.check_to_integer(w, node)
    if "round" not in pattern:
        numpy_edges.check_cut(w, node)
    return w.call("tf.cast", w.fill(pattern, x=w.code(node)), spell(w, target))


def _rank(w: Writer, x: ast.expr) -> str:
    if shapes.LOST in getattr(w.value(x), "shape", ()):
        raise w.refusal(Cause.NOT_STATIC, f"a graph does not know the rank of {w.quoted(x)}")
    return w.fill("$x.shape.rank", x=sure_tensor(w, x))


def attribute(w: Writer, node: ast.Attribute) -> str:
    x = node.value
    match node.attr:
        case "T":
            return w.call("tf.transpose", detached(w, x, node))
        case "size":
            return cast(w, w.call("tf.size", w.code(x)), "int32", w.dtype_of(node))
        case "ndim":
            return _rank(w, x)
        case "shape" | "dtype":
            if isinstance(w.parent(node), ast.Compare) and node.attr == "dtype":
                w.doubt(Cause.TYPE_CHANGES, f"{w.quoted(node)} becomes a TensorFlow dtype")
            return w.with_code(node, [x])
    raise w.refuse_use(node)
