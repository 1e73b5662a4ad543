"""Python's built-in functions on tensors."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Dict,
    Role,
    Seq,
    Stack,
    Tensor,
    has_role,
    is_real,
    parts,
)
from graphsafe.fitness.checks import effects
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.control import comprehensions
from graphsafe.lowering.core.casts import as_dtype, cast, recast
from graphsafe.lowering.core.syntax import has_starred, passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import (
    arithmetic,
    conditions,
    formatting,
    messages,
    numpy_calls,
    stacks,
    strings,
)
from graphsafe.rewrite.code import Code


def call_builtin(w: Writer, call: ast.Call, name: str) -> str:
    arguments = passed_to(call)
    if name == "print":
        return messages.print_call(w, call)
    if (
        registry.find(f"builtins.{name}").has("on_containers")
        and all(w.holds(a, Seq | Dict) or not w.lifted(a) for a in arguments)
        and call not in w.group
    ):
        if name != "dict" and any(
            isinstance(value := w.value(a), Seq)
            and not any(map(w.holds_lifted, value.items or [value.element or value]))
            and w.lifted(a)
            for a in arguments
        ):
            raise w.refuse_use(call)
        return w.with_code(call, arguments)
    if name == "dict":
        return w.with_code(call, arguments)
    if not call.args or has_starred(call.args):
        raise w.refuse_use(call)
    first = call.args[0]
    value = w.value(first)
    match name:
        case "len" if isinstance(value, Tensor | Stack):
            return _length(w, call, first)
        case "int" | "float" if isinstance(value, Tensor) and len(call.args) == 1:
            return _number(w, call, first, name)
        case "bool" if w.is_tensor(first):
            return conditions.truth(w, first)
        case "str" if len(call.args) == 2 and w.dtype_of(first) == "string":
            return strings.decoded(w, first, call.args[1])
        case "bytes.decode" if w.dtype_of(first) == "string" and not call.keywords:
            return strings.decoded(w, first, call.args[1] if call.args[1:] else None)
        case "str":
            return formatting.formatted(w, call)
        case "abs" if isinstance(value, Tensor):
            arithmetic.check_kernel(w, call, name, w.dtype(value))
            return w.with_code(call, [first])
        case "round" if isinstance(value, Tensor):
            return _round(w, call, first)
        case "isinstance" if isinstance(value, Tensor) and len(call.args) == 2:
            return _type_test(w, call, first)
        case "map":
            return comprehensions.mapped(w, call)
        case "list" | "tuple" if w.is_tensor(first) or call in w.group:
            return comprehensions.all_items(w, first)
        case "sorted" if w.rank(first) == 1 and all(k.arg == "reverse" for k in call.keywords):
            descending = w.constant(call.keywords[0].value) if call.keywords else False
            if isinstance(descending, bool) and w.kind(first) in "if":
                if w.kind(first) == "f":
                    w.doubt(
                        Cause.NAN_DIFFERS, f"{w.quoted(call)} and tf.sort place a NaN differently"
                    )
                direction = "direction=" + w.literal("DESCENDING") if descending else ""
                return w.call("tf.sort", w.code(first), direction)
        case "min" | "max" if len(call.args) > 1 and not call.keywords:
            return _extreme(w, call, name, call.args)
        case "sum" | "min" | "max" | "any" | "all":
            return _reduction(w, call, name, first)
    raise w.refuse_use(call)


def _type_test(w: Writer, call: ast.Call, node: ast.expr) -> str:
    """The test must come out for the tensor as it did for the array or the bytes."""
    types = w.value(call.args[1])
    names = [getattr(each, "name", "tf.") for each in parts(types) or [types]]
    others = [frame for frame in w.all_frames(call) if frame not in w.frames(call)]
    if w.constant(call) is True and not any(call in frame.facts for frame in others):
        return w.call("tf.is_tensor", w.code(node))
    if w.constant(call) is False and not any(name.startswith("tf.") for name in names):
        return w.with_code(call, [node])
    raise w.refuse_use(call)


def _length(w: Writer, call: ast.Call, node: ast.expr) -> str:
    value = w.value(node)
    if has_role(value, *STRING_ROLES):
        return cast(w, strings.length(w, node), "int32", w.dtype_of(call))
    if w.holds(call, Tensor):
        return cast(w, w.length(w.code(node)), "int32", w.dtype_of(call))
    if not shapes.is_fixed(w.size(node)):
        w.doubt(
            Cause.SHAPE_UNSEEN, f"the length in {w.quoted(call)} may not be static", may_fail=True
        )
    if w.has_autograph(call):
        return w.with_code(call, [node])
    return w.fill("$x.shape[0]", x=w.code(node))


def _number(w: Writer, call: ast.Call, node: ast.expr, name: str) -> str:
    target = w.dtype_of(call)
    if w.dtype_of(node) == "string":
        cuts = (getattr(user, "op", None) for user in w.consumers(call))
        if name == "int" and any(isinstance(op, ast.Mod | ast.FloorDiv) for op in cuts):
            # What is cut down afterwards, as a time stamp is, may be wider than the result.
            w.need_int64()
        return strings.to_number(w, w.code(node), target)
    if w.is_real(node) and name == "float":
        w.plan.overrides[node] = numpy_calls.detached(w, node, call)
    if w.rank(node) != 0 and not w.batched:
        w.plan.overrides[node] = w.fill("tf.reshape($x, [])", x=w.code(node))
    if name == "int":
        return numpy_calls.rounded(w, node, "$x")
    return numpy_calls.as_number(w, node, w.code(node), target)


def _round(w: Writer, call: ast.Call, node: ast.expr) -> str:
    value = w.value(node)
    if len(call.args) == 1 and not call.keywords:
        if is_real(value):
            return w.call("tf.round", w.code(node))
        return numpy_calls.rounded(w, node, "tf.round($x)")
    digits = w.arguments(call, ["number", "ndigits"])["ndigits"]
    if w.is_tensor(digits) or w.kind(node) != "f":
        raise w.refuse_use(call)
    if has_role(value, Role.NUMBER):
        w.doubt(
            Cause.ROUNDING,
            "Python rounds the decimal digits, so a value at a half may round the other way",
        )
    text = w.fill("tf.round($x * 10.0**$n) / 10.0**$n", x=w.code(node), n=w.code(digits))
    return recast(w, text, w.dtype_of(node), w.dtype_of(call))


def _extreme(w: Writer, call: ast.Call, name: str, items: list[ast.expr]) -> str:
    dtype = w.dtype_of(call)
    peer = next((item for item in items if w.is_real(item)), None)
    kinds = {w.kind(item) for item in items}
    if (
        kinds & set("bs")
        or (dtypes.kind(dtype) == "i" and "f" in kinds)
        or any(w.lifted(i) and not w.is_tensor(i) for i in items)
    ):
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"the arguments of {w.quoted(call)} have no dtype in common"
        )
    codes = [
        w.code(item) if w.is_real(item) else as_dtype(w, item, dtype, peer, strong=item is items[0])
        for item in items
    ]
    steps = (part for item in items for part in w.derivation(item) if _is_elementwise(w, part))
    if not all(effects.keeps_gradient_finite(w, part) for part in steps):
        reason = f"an infinite slope in what {w.quoted(call)} drops would make the gradient NaN"
        w.doubt(Cause.NAN_DIFFERS, reason)
    text = codes[0]
    for item, code in zip(items[1:], codes[1:], strict=True):
        if w.kind(item) in "bi" or w.constant(item) is not None or Hazard.RANDOM in w.draft.hazards:
            text = w.call(f"tf.{name}imum", text, code)
        elif (
            not (Code(text).is_repeatable and Code(code).is_repeatable)
            and not w.names.is_for_any_backend()
        ):
            text = w.call(w.names.helper(f"_{name}"), text, code)
        else:  # Python passes over a later NaN, and tf.minimum returns it
            text, code = w.reusable(text, "bound"), w.reusable(code, "value")
            text = w.fill(
                f"tf.where($y {'<' if name == 'min' else '>'} $x, $y, $x)", x=text, y=code
            )
    return text


def _is_elementwise(w: Writer, node: ast.AST) -> bool:
    return not isinstance(node, ast.Call) or registry.find(w.callee(node)).shape == "elementwise"


def _reduction(w: Writer, call: ast.Call, name: str, node: ast.expr) -> str:
    value = w.value(node)
    if not isinstance(value, Seq):
        if not (w.is_tensor(node) or w.event(call, Hazard.COMPREHENSION)):
            raise w.refuse_use(call)
        return stacks.reduction(w, call, name, comprehensions.all_items(w, node), node)
    if name == "sum":
        if w.dtype_of(node) == "bool":
            raise w.refuse_use(call)
        return w.with_code(call, call.args)
    if (
        name in ("min", "max")
        and isinstance(node, ast.List | ast.Tuple)
        and len(node.elts) > 1
        and not call.keywords
    ):
        return _extreme(w, call, name, node.elts)
    if call.keywords:
        raise w.refuse_use(call)
    if value.kind == "iterator":
        source = w.definition(node) if isinstance(node, ast.Name) else node
        if not isinstance(source, ast.GeneratorExp | ast.Call):
            raise w.refuse_use(call)
        comprehensions.check_lazy(w, source, w.consumers(source))
    items = w.code(node)
    if isinstance(node, ast.GeneratorExp):
        items = f"[{Code(items).items}]"
    elif value.kind not in ("list", "tuple"):
        items = w.call("list", items)
    return stacks.reduction(w, call, name, w.call("tf.stack", items), node)
