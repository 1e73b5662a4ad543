"""Calls that take a lifted value, or that make one."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Class,
    Dataset,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Wrapped,
    has_role,
    is_real,
)
from graphsafe.analysis.models import keras
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import arguments_of
from graphsafe.knowledge import registry
from graphsafe.lowering.core.syntax import passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift import builtin_calls
from graphsafe.lowering.values import (
    draws,
    formatting,
    lookups,
    numpy_calls,
    stacks,
    strings,
    tf_calls,
)


def call(w: Writer, node: ast.Call) -> str | None:
    """None where the call can stay as it is."""
    arguments = arguments_of(node)
    if not (node in w.group or w.lifted(node.func, *arguments)):
        return None
    if event := w.event(node, Hazard.RANDOM):
        return draws.draw(w, node, event.name)
    if event := w.event(node, Hazard.CLOCK):
        return draws.clock(w, node, event.name)
    callee = w.value(node.func)
    if isinstance(callee, External):
        return _library_function(w, node, callee.name)
    if isinstance(callee, Method) and isinstance(node.func, ast.Attribute):
        return _method(w, node, node.func.value, callee)
    if w.lifted(node.func):
        if not isinstance(callee, Either):
            raise w.refuse_use(node)
        return lookups.switch(w, node)
    if (
        isinstance(callee, Function | Partial | Class | Wrapped | Either)
        or (isinstance(callee, Instance) and callee.cls)
    ) and _is_followed(w, node):
        return None
    return _unseen(w, node, arguments, isinstance(callee, Instance) and bool(keras.kind_of(callee)))


def _is_followed(w: Writer, node: ast.Call) -> bool:
    """Was the callee analysed with these arguments, so that its uses of them are checked too?"""
    for frame in w.frames(node):
        callees = [callee for site, callee in frame.callees if site is node]
        if node in frame.facts and (
            not callees
            or any(
                c.node in w.analysis.world.contexts.unfollowed and c.result is None for c in callees
            )
        ):
            return False
    return True


def _library_function(w: Writer, node: ast.Call, name: str) -> str:
    record = registry.find(name)
    if record.library == "builtins":
        return builtin_calls.call_builtin(w, node, name.removeprefix("builtins."))
    if name == "re.sub" and w.holds(node, Tensor):
        return strings.substitution(w, node)
    if record.has("host"):
        raise w.refusal(
            Cause.USE_HAS_NO_FORM,
            f"the value reaches {w.quoted(node)}, which needs it on the host",
            node,
        )
    if record.library == "np":
        return numpy_calls.function(w, node, name)
    if record.library == "math":
        return numpy_calls.math_function(w, node, name)
    if record.family == "path":
        return strings.path_function(w, node, name)
    if w.event(node, Hazard.NUMPY) and len(node.args) == 1:  # K.eval and its kin
        return numpy_calls.to_host(w, node, node.args[0])
    if record.shape:
        return tf_calls.op_call(w, node, record)
    if record.at_trace_time("shows"):
        raise w.refusal(
            Cause.RUNS_ONCE, f"{w.quoted(node)} would log once, at trace time; use tf.print"
        )
    if record.library in ("tf", "keras", "einops"):
        return tf_calls.other_call(w, node, name)
    if record.family in ("continuous", "discrete"):
        return tf_calls.new_distribution(w, node)
    if name in ("collections.OrderedDict", "functools.partial"):
        return w.with_code(node, passed_to(node))
    raise w.refuse_use(node)


def _method(w: Writer, node: ast.Call, receiver: ast.expr, method: Method) -> str | None:
    owner, name = w.value(receiver), method.name
    arguments = passed_to(node)
    if name == "numpy":
        return numpy_calls.to_host(w, node, receiver)
    if isinstance(owner, Scalar) and name == "format":
        return formatting.formatted(w, node)
    is_text = isinstance(owner, Scalar) or (
        isinstance(owner, Tensor)
        and (
            owner.role in STRING_ROLES
            or (w.lifted(node) and (owner.dtype == "string" or dtypes.is_opaque(owner.dtype)))
        )
    )
    if registry.method(name, "text") and is_text:
        return strings.method(w, node, receiver, name)
    if isinstance(owner, Tensor):
        if is_real(owner) and name.startswith("assign"):
            return tf_calls.into_variable(w, node, receiver)
        if owner.role is Role.ARRAY or node in w.group:
            return numpy_calls.method(w, node, receiver, name)
        raise w.refuse_use(node)
    key = node.args[0] if node.args else None
    if isinstance(owner, Dict | Unknown) and name == "get" and key and w.is_tensor(key):
        default = node.args[1] if len(node.args) > 1 else None
        return lookups.mapping_item(w, node, receiver, key, default)
    if isinstance(owner, Seq | Stack) and name == "count" and w.holds(node, Tensor):
        return stacks.counted(w, node, receiver)
    if isinstance(owner, Seq) and name == "index" and w.is_tensor(node.args[0]):
        return lookups.position(w, node, receiver)
    if isinstance(owner, Seq | Dict):
        _check_one_dtype(w, receiver, owner)
        is_local = owner.home is None or owner.home.traced or not w.traced_frames(node)
        keeps_values = registry.method_has(name, "blind") or (
            name in ("get", "pop", "setdefault", "insert") and not w.lifted(*node.args[:1])
        )
        if (
            keeps_values
            and (is_local or not w.lifted(*arguments))
            and not any(w.holds(a, Stack) and name == "extend" for a in arguments)
        ):
            return None
        raise w.refuse_use(node)
    external = getattr(owner, "external", "")
    if isinstance(owner, Instance) and external == "builtins.file":
        if name == "read" and not node.args and w.lifted(receiver):
            return strings.read_file(w, _opening(w, receiver))
    if external == "tf.GradientTape" and name == "gradient":
        given = w.arguments(node, ("target", "sources", "output_gradients"))
        if not w.lifted(*(value for key, value in given.items() if key != "output_gradients")):
            return tf_calls.other_call(w, node, "keras")  # it converts them, in their own dtype
    if isinstance(owner, Instance) and registry.find(f"{external}.{name}").family == "density":
        return tf_calls.density(w, node, receiver, owner)
    is_keras = isinstance(owner, Instance) and keras.kind_of(owner)
    if is_keras or isinstance(owner, Dataset) or external == "tf.TensorArray":
        return tf_calls.other_call(w, node, "keras")
    if (
        w.lifted(receiver)
        or registry.method(name, "logger")
        or (isinstance(owner, Instance) and owner.cls is None)
    ):
        raise w.refuse_use(node)
    return _unseen(w, node, arguments, False)


def _check_one_dtype(w: Writer, receiver: ast.expr, owner: Seq | Dict) -> None:
    """Python and NumPy promote the items of a mixed container as they meet, and tensors do not."""
    if owner.items is None and w.holds_lifted(owner) and isinstance(owner.element, Tensor):
        first = getattr(owner, "site", None)
        literals = [w.tensor(item).dtype for item in getattr(first, "elts", ())]
        if dtypes.is_mixed(owner.element.dtype) or any(
            name != owner.element.dtype for name in literals
        ):
            raise w.refusal(
                Cause.DTYPES_DIFFER,
                f"the items of {w.quoted(receiver)} would be tensors of several dtypes",
            )


def _opening(w: Writer, receiver: ast.expr) -> ast.expr:
    for above in w.module.ancestors(receiver):
        if isinstance(above, ast.With) and isinstance(receiver, ast.Name):
            for item in above.items:
                if getattr(item.optional_vars, "id", None) == receiver.id:
                    return item.context_expr
    return receiver


def _unseen(w: Writer, node: ast.Call, arguments: list[ast.expr], is_keras: bool) -> str:
    """A callee whose code is out of sight."""
    for argument in arguments:
        value = w.value(argument)
        is_array = all(
            has_role(x, Role.ARRAY) for x in keras.leaves(value) if x is value or x.origins
        )
        if w.lifted(argument) and not (is_keras and is_array):
            w.doubt(
                Cause.CODE_UNSEEN,
                f"{w.quoted(node.func)} is out of sight, and would get a tensor for {w.quoted(argument)}",
                may_fail=True,
            )
    return w.with_code(node, [node.func, *arguments])
