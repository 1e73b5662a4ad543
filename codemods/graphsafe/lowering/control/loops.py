"""`for` and `while` on tensors: kept where AutoGraph converts them, and tf.while_loop elsewhere."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Merge
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Dataset, Instance, Rows, Scalar, Stack, Tensor, known
from graphsafe.analysis.program.flow import stored_names, walk_scope
from graphsafe.fitness.checks import choices
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.view import View
from graphsafe.lowering.control import branching, columns
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import conditions

Loop = ast.For | ast.While


def _state(w: Writer, node: Loop) -> dict[str, Merge]:
    """The names that a pass hands to the next pass, or to the code after the loop."""
    flow = w.flow(node)
    rebound = stored_names([node])
    return {
        name: merge
        for name, merge in w.merges(node).items()
        if flow.is_carried(name, node)
        or flow.is_live_after(name, node)
        or (name not in rebound and merge.first)
    }


def loose_shape(w: View, node: Loop, name: str, merge: Merge) -> str | None:
    """The shape that covers a variable in every pass, where it differs from the first."""
    if not (isinstance(merge.first, Tensor | Scalar) and isinstance(merge.second, Tensor)):
        return None
    before, after = to_tensor(merge.first).shape, merge.second.shape
    rank = shapes.rank(before)
    if rank is not None and shapes.rank(after) not in (None, rank):
        return "None"
    changed = {
        axis
        for axis, (a, b) in enumerate(zip(before, after, strict=False))
        if a >= 0 and (b >= 0 or shapes.is_dynamic(b)) and a != b
    }
    for statement in walk_scope(node.body):
        match statement:
            case ast.Assign(
                targets=[ast.Name(id=target)],
                value=ast.Call(args=[ast.List(elts=pieces) | ast.Tuple(elts=pieces), *_]) as call,
            ):
                is_own = target == name and any(getattr(p, "id", "") == name for p in pieces)
                if is_own and w.callee(call) == "tf.concat":
                    given = w.arguments(call, ["values", "axis"])
                    axis = known(w.value(given.get("axis", call)), None)
                    if type(axis) is int and shapes.is_fixed(shapes.size(before, axis)):
                        changed.add(axis % rank if rank else 0)
    if not changed or rank is None:
        return "None" if changed else None
    sizes = ("None" if axis in changed else f"{name}.shape[{axis}]" for axis in range(rank))
    return f"[{', '.join(sizes)}]"


def sets_own_options(w: View, node: Loop) -> bool:
    return "set_loop_options" in w.text(node.body[0])


def prepare(w: Writer, node: Loop) -> None:
    w.near = node
    if node.orelse:
        raise w.refusal(Cause.NO_AUTOGRAPH, "AutoGraph does not convert a loop that has an `else`")
    w.check_traceable_once(node, node.body)
    for name, (first, second, merged) in _state(w, node).items():
        if isinstance(merged, Stack | Instance) or first is None or second is None:
            continue
        w.heed(choices.check_selectable(w, [first, second], f"`{name}`"))
        branching.settle(w, node, name, first, merged, [])


def _invariants(w: Writer, node: Loop) -> dict[str, str]:
    loose = {name: loose_shape(w, node, name, merge) for name, merge in _state(w, node).items()}
    found = {name: w.call("tf.TensorShape", shape) for name, shape in loose.items() if shape}
    if found and w.under_xla(node):
        raise w.refusal(
            Cause.NOT_UNDER_XLA,
            f"XLA needs `{next(iter(found))}` to keep its shape through the loop",
        )
    return {} if sets_own_options(w, node) else found


def loop_statement(w: Writer, node: Loop) -> str:
    if not w.has_autograph(node):
        return _while_loop(w, node)
    header: dict[ast.AST, str] = {}
    first_lines = []
    if invariants := _invariants(w, node):
        pairs = ", ".join(f"({name}, {shape})" for name, shape in invariants.items())
        options = "tf.autograph.experimental.set_loop_options(shape_invariants=$pairs)"
        first_lines.append(w.fill(options, pairs=f"[{pairs}]"))
    if isinstance(node, ast.While):
        with w.inside_lambda():
            header[node.test] = conditions.truth(w, node.test)
    elif rows := _reversed_rows(w, node):
        header[node.iter] = rows
    elif (
        isinstance(source := w.value(node.iter), Rows) and source.kind != "range"
    ) or node in w.plan.loop_indexes:
        index, count, binding = _by_index(w, node)
        header = {node.target: index, node.iter: w.call("tf.range", count)}
        first_lines += binding
    elif isinstance(source, Rows) and isinstance(node.iter, ast.Call):
        dtype = w.dtype(source.item)
        header = {
            bound: as_dtype(w, bound, dtype) if w.lifted(node.iter) else w.code(bound)
            for bound in node.iter.args
        }
        if dtype != "int32" and w.lifted(node.iter):
            header = {node.iter: _range_text(w, node.iter)}
    elif (
        isinstance(node.target, ast.Tuple | ast.List)
        and not isinstance(source, Dataset)
        and w.is_tensor(node.iter)
    ):
        row = w.names.fresh("row")
        header = {node.target: row, node.iter: w.code(node.iter)}
        first_lines.append(
            w.fill(f"{w.text(node.target)} = tf.unstack({row}, {len(node.target.elts)})")
        )
    else:
        header[node.iter] = w.code(node.iter)
    w.plan.before[node.body[0]] = (*first_lines, *w.plan.before[node.body[0]])
    return w.compound(node, header)


def _reversed_rows(w: Writer, node: ast.For) -> str | None:
    """`reversed(rows)` needs no index."""
    rows = sole_argument(w, node.iter, "builtins.reversed")
    if rows is None or not w.is_real(rows) or not isinstance(node.target, ast.Name):
        return None
    return None if node in w.plan.loop_indexes else w.fill("$x[::-1]", x=w.code(rows))


def _range_text(w: Writer, call: ast.expr) -> str:
    column = columns.source_of(w, call).columns
    assert isinstance(column, columns.Column)
    return column.text


def _by_index(w: Writer, node: ast.For) -> tuple[str, str, list[str]]:
    """An index variable, the number of passes, and the line that binds the loop's names."""
    source = columns.source_of(w, node.iter, indexed=True)
    bound = columns.bind(w, node.target, source.columns)
    stored = stored_names(node.body)
    if w.mentions([node.iter], stored):
        raise w.refusal(
            Cause.LIST_IN_USE, f"the loop changes what {w.quoted(node.iter)} is made from"
        )
    counters = (name for name in bound if bound[name].pick(name) == name and name not in stored)
    own = next(counters, None)
    index = w.plan.loop_indexes[node] = own if own and own != "_" else w.names.fresh("i")
    picks = {name: column.pick(index) for name, column in bound.items() if name not in (own, "_")}
    return (
        index,
        source.length,
        [f"{', '.join(picks)} = {', '.join(picks.values())}"] if picks else [],
    )


def _while_loop(w: Writer, node: Loop) -> str:
    for inner in walk_scope(node.body, (ast.FunctionDef, ast.Lambda)):
        if isinstance(inner, ast.Break | ast.Continue | ast.Return):
            raise w.refusal(
                Cause.LEAVES_EARLY,
                f"without AutoGraph, {w.quoted(inner)} has no graph form; decorate the method with @tf.function",
            )
    state = _state(w, node)
    for name, merge in state.items():
        if merge.first is None:
            raise w.refusal(
                Cause.UNSET_NAME, f"`{name}` is used after the loop, but has no value before it"
            )
    names, invariants = list(state), _invariants(w, node)
    flow = w.flow(node)
    # An object such as a TensorArray is one value to the analysis, however often it is rebound.
    names += [
        name
        for name in stored_names(node.body)
        if name not in w.merges(node)
        and flow.is_carried(name, node)
        and (name in flow.parameters or any(s.lineno < node.lineno for s in flow.stores(name)))
    ]
    step = w.names.fresh(f"update_{names[0].strip('_')}" if names else "one_pass")
    lines: list[str] = []
    start = results = names
    if isinstance(node, ast.For):
        if w.holds(node.iter, Dataset):
            raise w.refuse_use(node.iter)
        index, count, lines = _by_index(w, node)
        test = w.fill(
            f"lambda {', '.join([index] + ['*_'] * bool(names))}: {index} < $n",
            n=w.reusable(count, "count"),
        )
        parameters, outputs = [index, *names], ["_", *names]
        start, results = [w.fill("tf.constant(0)"), *names], [f"{index} + 1", *names]
    else:
        with w.inside_lambda():
            test = w.fill(f"lambda {', '.join(names)}: $test", test=conditions.truth(w, node.test))
        parameters = outputs = names
    if not parameters:
        raise w.refuse_use(node)
    options = ""
    if invariants:
        kept = [
            invariants.get(name)
            or (
                "None"
                if name not in state or isinstance(state[name].merged, Stack)
                else f"{name}.shape"
            )
            for name in outputs
        ]
        options = f"shape_invariants=[{', '.join(w.fill('tf.TensorShape([])') if name == '_' else shape for name, shape in zip(outputs, kept, strict=True))}]"
    lines += [w.nested(node.body, node), f"return [{', '.join(results)}]"]
    call = w.call("tf.while_loop", test, step, f"[{', '.join(start)}]", options)
    targets = ", ".join(outputs) if len(outputs) > 1 else f"[{outputs[0]}]"
    definition = w.edit.block(f"def {step}({', '.join(parameters)}):", lines, node)
    return w.edit.lines(node, [definition, f"{targets} = {call}" if names else call])


def is_graph_loop(w: Writer, node: Loop) -> bool:
    """Does this fix decide how the loop is traced?"""
    subject = node.iter if isinstance(node, ast.For) else node.test
    value = w.value(subject)
    is_tensor = w.is_tensor(subject) or isinstance(value, Rows | Dataset)
    has_appends = any(call in w.plan.appends for call in ast.walk(node)) and bool(w.merges(node))
    has_event = node in w.group or getattr(node, "target", None) in w.group
    has_event |= Hazard.MIXED_NUMBER in w.draft.hazards and any(
        w.holds_lifted(merge.merged) for merge in w.merges(node).values()
    )
    return (
        is_tensor
        and bool(w.traced_frames(node))
        and (w.lifted(subject) or has_event or has_appends)
    )
