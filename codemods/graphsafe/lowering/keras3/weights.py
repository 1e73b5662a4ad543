"""Make a layer's TensorFlow variable one of its Keras weights."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.values import External, Instance, Scalar, Tensor, Unknown
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3 import versions

_OPTIONS = {"initial_value", "value", "trainable", "name", "dtype", "constraint"}
_SHARED_MEMBERS = ("shape", "dtype", "numpy", "name", "trainable")


def as_weight(w: Writer, call: ast.Call, attribute: str) -> None:
    is_of_backend = w.callee(call) != "tf.Variable"
    given = w.arguments(
        call, ("value", "dtype", "name") if is_of_backend else ("value", "trainable")
    )
    initial = given.get("value") or given.get("initial_value")
    method = w.scope_of(call)
    if initial is None or not given.keys() <= _OPTIONS:
        raise w.refusal(Cause.NO_GRAPH_FORM, "add_weight has no equal of its options")
    if not (isinstance(method, ast.FunctionDef) and method.name in ("__init__", "build")):
        raise w.refusal(
            Cause.NOT_AT_HAND, "Keras 3 takes new weights only in `__init__` and `build`"
        )
    shape, initializer = _shape_and_initializer(w, initial, call)
    _check(w, call, initial, attribute)
    name = w.text(given["name"]) if "name" in given else ""
    if not name and isinstance(w.parent(call), ast.Assign | ast.AnnAssign):
        name = w.literal(attribute)
    options = {"name": name * ("/" not in name), "shape": shape, "initializer": initializer}
    options["constraint"] = w.text(given["constraint"]) if "constraint" in given else ""
    arguments = ", ".join(f"{option}={code}" for option, code in options.items() if code)
    w.edit.replace(call, f"{method.args.args[0].arg}.add_weight({arguments})")


def _check(w: Writer, call: ast.Call, initial: ast.expr, attribute: str) -> None:
    dtype = w.dtype_of(call)
    if dtype in ("float16", "bfloat16", "float64"):
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"a layer would cast a {dtype} weight to its own dtype"
        )
    if w.analysis.world.targets.other_floats:
        w.doubt(Cause.DTYPE_UNSEEN, "a weight follows the layer's dtype policy, and this did not")
    elif dtype != "float32" and (versions.may_cast(w) or w.callee(initial).startswith("np.")):
        w.doubt(Cause.DTYPE_UNSEEN, "the weight is float32, which the variable may not be")
    if versions.mentions(w, r"\bload_(weights|model)\("):
        reason = "weight files that Keras 3 wrote lack this variable, and would no longer load"
        w.doubt(Cause.TYPE_CHANGES, reason)
    for use in w.module.spelt[attribute]:
        member = w.parent(use)
        if isinstance(member, ast.Attribute) and member.attr not in (*_SHARED_MEMBERS, "append"):
            reason = f"a weight of Keras 3 may lack {w.quoted(member)}"
            w.doubt(Cause.TYPE_CHANGES, reason, may_fail=True)


def _shape_and_initializer(w: Writer, initial: ast.expr, call: ast.Call) -> tuple[str, str]:
    def constant(value: ast.expr) -> str:
        return f"{versions.spelt(w, 'keras.initializers.Constant')}({w.text(value)})"

    if w.callee(initial) == "tf.constant" and isinstance(initial, ast.Call) and initial.args:
        if len(initial.args) == 1 and all(each.arg == "dtype" for each in initial.keywords):
            initial = initial.args[0]
    value = w.value(initial)
    if isinstance(value, Scalar) or w.callee(initial) == "builtins.float":
        return "()", constant(initial)
    if isinstance(initial, ast.List) and shapes.is_known(known := w.tensor(call).shape):
        return str(known), constant(initial)
    factor, source = None, initial
    if isinstance(initial, ast.BinOp):
        sized = [side for side in (initial.left, initial.right) if _shape_of(w, side)]
        others = [side for side in (initial.left, initial.right) if side not in sized]
        if len(sized) == 1 and (w.rank(others[0]) == 0 or w.holds(others[0], Unknown)):
            factor, source = others[0], sized[0]
    shape = _shape_of(w, source)
    if shape is None or not isinstance(source, ast.Call):
        reason = f"add_weight needs the shape of {w.quoted(initial)}; keras.Variable does not"
        raise w.refusal(Cause.SHAPE_UNSEEN, reason)
    size = f"({w.text(shape)},)" if w.holds(shape, Scalar) else w.text(shape)
    fill = w.callee(source).rpartition(".")[2]
    if fill in ("zeros", "ones") and factor is None:
        return size, w.literal(fill)
    if fill == "ones" and factor and isinstance(getattr(initial, "op", None), ast.Mult):
        return size, constant(factor)
    if not fill and factor is None:
        return size, w.text(source.func)
    outside = set(ast.walk(initial)) - set(ast.walk(shape))
    if any(getattr(node, "id", "") in ("shape", "dtype") for node in outside):
        raise w.refusal(Cause.NOT_AT_HAND, "an initializer's parameters would hide its names")
    return size, f"lambda shape, dtype: {w.edit.splice(initial, {shape: 'shape'})}"


def _shape_of(w: Writer, node: ast.expr) -> ast.expr | None:
    """The argument that gives the shape, of an op that makes a tensor or of an initializer."""
    if not isinstance(node, ast.Call) or any(isinstance(a, ast.Starred) for a in node.args):
        return None
    maker = w.value(node.func)
    if isinstance(maker, External):
        is_sized = registry.find(maker.name).parameters[:1] == ("shape",)
        is_sized &= maker.name.startswith("tf.") or maker.name in ("np.zeros", "np.ones")
    else:
        made_by = w.definition(node.func) if isinstance(node.func, ast.Name) else node.func
        name = maker.external if isinstance(maker, Instance) else w.callee(made_by or node.func)
        is_sized = "initializer" in name and name.startswith(("tf.", "keras."))
    named = [each.value for each in node.keywords if each.arg == "shape"]
    shape = next(iter([*node.args[:1], *named]), None)
    return shape if is_sized and shape and not w.holds(shape, Tensor) else None
