"""Random draws and clock reads, as ops that run on every call."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import (
    Either,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    is_none,
    parts,
)
from graphsafe.fitness.checks import targets
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.core.casts import as_dtype, cast, spell
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import sizes
from graphsafe.rewrite.code import Code

_RANDOM_OP = re.compile(r"\.(random\.\w+)\(")


def shape_argument(w: Writer, node: ast.expr | None) -> str:
    """A NumPy size, which may be a bare number, as a TensorFlow shape."""
    if node is None or is_none(w.value(node)):
        return "[]"
    value = w.value(node)
    if isinstance(value, StaticShape):
        return sizes.whole_shape(w, node)
    if isinstance(value, Scalar) or (isinstance(value, Tensor) and w.rank(node) == 0):
        return f"[{as_dtype(w, node, 'int32')}]"
    if not isinstance(value, Seq | Tensor):
        w.doubt(Cause.VALUE_UNSEEN, f"the size {w.quoted(node)} is not in sight", may_fail=True)
    return as_dtype(w, node, "int32") if w.lifted(node) else w.code(node)


def draw(w: Writer, call: ast.Call, name: str) -> str:
    code = _drawn(w, call, name)
    for op in dict.fromkeys(_RANDOM_OP.findall(code)):
        w.heed(targets.check_new_op(w, call, f"tf.{op}"))
    return code


def _drawn(w: Writer, call: ast.Call, name: str) -> str:
    spec = registry.find(name)
    if not spec.dtype:
        raise w.refusal(
            Cause.NO_GRAPH_FORM, f"{name} has no graph form that returns the same kind of value"
        )
    w.doubt(
        Cause.OTHER_STREAM,
        "TensorFlow draws from its own stream, which Python's and NumPy's seeds do not set",
    )
    if spec.parameters == ("*size",):
        given = {}
        if len(call.args) == 1 and isinstance(call.args[0], ast.Starred):
            shape = shape_argument(w, call.args[0].value)
        else:
            shape = f"[{', '.join(as_dtype(w, size, 'int32') for size in call.args)}]"
    else:
        named = w.arguments(call, spec.parameters)
        given = {
            spec.parameter(key): node for key, node in named.items() if not is_none(w.value(node))
        }
        shape = shape_argument(w, given.pop("size", None))
    if not set(given) <= set(spec.parameters):
        raise w.refuse_use(call)
    if spec.family == "choice":
        return _choice(w, call, given, shape)
    if spec.family == "permutation":
        source = given["a"]
        if w.rank(source) == 0:
            items = w.fill("tf.range($n, dtype=tf.int64)", n=w.code(source))
        else:
            items = as_dtype(w, source, w.dtype_of(call))
        if w.is_tensor(source) and w.rank(source) != 0:
            items = w.reusable(items, "items")
            return w.fill("tf.gather($x, tf.random.shuffle(tf.range(tf.shape($x)[0])))", x=items)
        return w.call("tf.random.shuffle", items)
    if any(w.rank(node) for node in given.values()):
        raise w.refusal(Cause.NO_GRAPH_FORM, f"the parameters of {w.quoted(call)} are arrays")
    dtype = w.plan.natural.pop(call, None) or w.dtype_of(call)
    parameters = {key: as_dtype(w, node, dtype) for key, node in given.items()}
    if spec.family in ("uniform", "normal"):
        first, second = ("low", "high") if spec.family == "uniform" else ("loc", "scale")
        bounds = [parameters.get(first, "0"), parameters.get(second, "1")] if parameters else []
        options = ", ".join(
            [*bounds, *([f"dtype={spell(w, dtype)}"] if dtype != "float32" else [])]
        )
        return w.fill(f"tf.random.{spec.family}($shape, $options)", shape=shape, options=options)
    if spec.family in ("integer", "inclusive"):
        if "low" not in parameters:
            raise w.refuse_use(call)
        low, high = ["0", *(parameters[key] for key in ("low", "high") if key in parameters)][-2:]
        if spec.family == "inclusive":
            high = _plus_one(w, high, dtype)
        return _integers(w, shape, low, high, dtype)
    return _other_distribution(
        w, spec.family, {key: w.code(node) for key, node in given.items()}, shape, dtype
    )


def _plus_one(w: Writer, bound: str, dtype: DType) -> str:
    if (number := Code(bound).integer) is not None:
        if number + 1 >= 2**31 and dtype == "int32":
            w.need_int64()
        return str(number + 1)
    return bound.removesuffix(" - 1") if bound.endswith(" - 1") else w.fill("$x + 1", x=bound)


def _integers(w: Writer, shape: str, low: str, high: str, dtype: DType) -> str:
    return w.call("tf.random.uniform", shape, low, high, spell(w, dtype))


def _other_distribution(
    w: Writer, family: str, given: dict[str, str], shape: str, dtype: DType
) -> str:
    spelled = spell(w, dtype)

    def gamma(alpha: str) -> str:
        return w.fill(
            "tf.random.gamma($x, $alpha, dtype=$dtype)", x=shape, alpha=alpha, dtype=spelled
        )

    if family == "poisson":
        return w.call("tf.random.poisson", shape, given.get("lam", "1.0"), spelled)
    if family == "exponential":
        return w.fill("$x * $y", x=given.get("scale", "1.0"), y=gamma("1.0"))
    if family == "binomial":
        trials = shape if given["n"] == "1" else w.fill("[$n, *$shape]", n=given["n"], shape=shape)
        hits = w.fill("tf.random.uniform($shape) < $p", shape=trials, p=given["p"])
        hits = w.call("tf.cast", hits, spelled)
        return hits if given["n"] == "1" else w.fill("tf.reduce_sum($x, axis=0)", x=hits)
    w.heed(targets.check_new_op(w, w.near, "tf.random.gamma"))
    options = ["" if shape == "[]" else shape, "" if dtype == "float32" else f"dtype={spelled}"]
    return w.call(w.names.helper("_beta"), given["a"], given["b"], *options)


def _choice(w: Writer, call: ast.Call, given: dict[str, ast.expr], shape: str) -> str:
    source, result = given["a"], w.value(call)
    is_count = w.rank(source) == 0
    items = w.code(source)
    if isinstance(result, Either):
        written = w.definition(source) if isinstance(source, ast.Name) else source
        held = w.value(source)
        if not isinstance(written, ast.List | ast.Tuple) and not (
            isinstance(held, Seq)
            and held.items
            and held.home
            and isinstance(held.home.node, ast.Module)
        ):
            raise w.refusal(
                Cause.PYTHON_OBJECT, "it picks among Python objects that are not written out here"
            )
    elif not isinstance(result, Tensor | Stack) or (w.holds(source, Scalar) and not is_count):
        raise w.refusal(
            Cause.VALUE_UNSEEN,
            f"what {w.quoted(source)} holds is not in sight, or is no number or string",
        )
    elif any(getattr(part, "type", "") == "any" for part in parts(w.value(source))) and isinstance(
        source, ast.List | ast.Tuple
    ):
        raise w.refusal(Cause.DTYPES_DIFFER, f"the items of {w.quoted(source)} differ in type")
    if isinstance(source, ast.List | ast.Tuple) and not has_starred(source.elts):
        count = str(len(source.elts))
    else:
        items = w.reusable(items, "options")
        if is_count:
            count = as_dtype(w, source, "int32")
        else:
            count = w.length(items) if w.is_tensor(source) else w.call("len", items)
    replaces = w.constant(given["replace"]) if "replace" in given else True
    if replaces is not True:
        if replaces is not False or "p" in given or "," in shape or shape == "[]":
            raise w.refuse_use(call)
        index = w.fill(
            "tf.random.shuffle(tf.range($count))[:$size]", count=count, size=Code(shape).items
        )
    elif "p" in given:
        w.heed(targets.check_new_op(w, call, "tf.random.categorical"))
        weights = as_dtype(w, given["p"], "float32")
        index = w.call(w.names.helper("_weighted_index"), weights, "" if shape == "[]" else shape)
    else:
        index = _integers(w, shape, "0", count, "int32")
    if isinstance(result, Either):
        return index
    if is_count:
        return cast(w, index, "int32", w.dtype(result))
    is_listed = getattr(w.value(source), "kind", "list") in ("list", "tuple")
    table = items if is_listed else w.call("list", items)
    dtype = w.dtype(result)
    if dtypes.is_known(dtype) and dtype != w.dtype_of(source):
        function = "tf.constant" if w.holds(source, Seq) else "tf.cast"
        table = w.call(function, table, spell(w, dtype))
    return w.call("tf.gather", table, index)


def clock(w: Writer, call: ast.Call, name: str) -> str:
    form = registry.find(name).template
    if not form:
        raise w.refusal(Cause.NO_GRAPH_FORM, f"a graph cannot read the clock of {name}")
    w.heed(targets.check_new_op(w, call, "tf.timestamp"))
    w.need_float64()
    w.doubt(Cause.OTHER_STREAM, "a graph may run tf.timestamp() before or after the ops around it")
    return w.fill(form)
