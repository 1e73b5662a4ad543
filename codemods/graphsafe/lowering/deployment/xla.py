"""Equal forms of what XLA refuses."""

from __future__ import annotations

import ast

from graphsafe.analysis.deployment.xla import argument
from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.values import Function, Instance, Scalar
from graphsafe.analysis.program.flow import names_in, walk_scope
from graphsafe.analysis.retracing.loops import length
from graphsafe.analysis.state.sources import Place, only_source
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer

MAX_UNROLLED = 32


def with_kernel(w: Writer, call: Place, name: str) -> None:
    node = call.node
    assert isinstance(node, ast.Call)
    if name == "tf.lookup.StaticHashTable.lookup":
        _search(w, node)
    elif name in ("tf.segment_sum", "tf.segment_mean", "tf.segment_prod"):
        _unsorted(w, node)
    elif name.endswith(("_function", "_func")):
        reason = "XLA cannot call Python; `graphsafe migrate` may remove the call"
        raise w.refusal(Cause.NOT_UNDER_XLA, reason)
    else:
        reason = "no equal op compiles; move it out of the compiled code"
        raise w.refusal(Cause.NOT_UNDER_XLA, reason)


def _search(w: Writer, node: ast.Call) -> None:
    owner = getattr(node.func, "value", node)
    table = w.value(owner)
    made = Place(table.home, table.site) if isinstance(table, Instance) else None
    pairs = made and argument(made, "0:initializer")
    pairs = pairs and only_source(pairs, w.analysis.calls)
    if not (
        pairs and pairs.callee == "tf.lookup.KeyValueTensorInitializer" and len(node.args) == 1
    ):
        raise w.refusal(Cause.VALUE_UNSEEN, "the keys of the table are out of sight")
    columns = argument(pairs, "0:keys"), argument(pairs, "1:values")
    keys, values = (dtypes.kind(to_tensor(each.value).dtype) if each else "?" for each in columns)
    if keys != "i" or values not in "if" or node.keywords:
        reason = "only a table from integers to numbers has a form that XLA compiles"
        raise w.refusal(Cause.NOT_UNDER_XLA, reason)
    w.edit.replace(
        node, w.call(w.names.helper("_search_table"), w.text(owner), w.text(node.args[0]))
    )


def _unsorted(w: Writer, node: ast.Call) -> None:
    """It needs the number of segments, which only the shape that the result is given can tell."""
    for user in w.consumers(node):
        match user:
            case ast.Call(args=[_, ast.List(elts=[count, *_]) | ast.Tuple(elts=[count, *_])]) if (
                w.callee(user) in ("tf.reshape", "tf.ensure_shape")
                and _is_at_hand(w, count, node)
                and w.constant(count) != -1
                and isinstance(node.func, ast.Attribute)
                and len(node.args) == 2
            ):
                if w.callee(user) == "tf.reshape":
                    w.doubt(
                        Cause.A_CHOICE, f"{w.quoted(count)} is taken for the number of segments"
                    )
                op = f"tf.math.unsorted_{node.func.attr}"
                w.edit.replace(node, w.call(op, *map(w.text, node.args), w.text(count)))
                return
    reason = "use the unsorted_segment op of that name, with the number of segments"
    raise w.refusal(Cause.NOT_AT_HAND, reason)


def _is_at_hand(w: Writer, node: ast.expr, earlier: ast.AST) -> bool:
    """Would it give the same number at an earlier place?"""
    flow, line = w.flow(earlier), w.module.statement_of(earlier).lineno
    stores = (store for name in names_in([node]) for store in flow.stores(name.id))
    calls = (w.callee(part) for part in ast.walk(node) if isinstance(part, ast.Call))
    is_plain = all(name in ("tf.shape", "builtins.len", "tf.size") for name in calls)
    is_none = isinstance(node, ast.Constant) and node.value is None
    return is_plain and not is_none and all(store.lineno < line for store in stores)


def unroll(w: Writer, loop: Place) -> None:
    """Over a Python range, the counter is a constant in each pass."""
    node = loop.node
    assert isinstance(node, ast.For) and isinstance(node.iter, ast.Call)
    passes = length(loop.at(node.iter), w.analysis.calls) or MAX_UNROLLED + 1
    is_python = all(w.holds(bound, Scalar) for bound in node.iter.args) and not node.iter.keywords
    leaves = any(
        isinstance(n, ast.Break | ast.Continue | ast.Return) for n in walk_scope(node.body)
    )
    if loop.frame.module is not w.module or leaves or not is_python or passes > MAX_UNROLLED:
        reason = "its loop cannot be unrolled; use a fixed size and a mask"
        raise w.refusal(Cause.NOT_STATIC, reason)
    if w.style.rebinds("range"):
        raise w.refusal(Cause.NOT_AT_HAND, "`range` means something else in this file")
    for read in w.flow(node.iter).loads(getattr(node.target, "id", "")):
        user = w.parent(read)
        while isinstance(user, ast.List | ast.Tuple | ast.keyword | ast.Slice | ast.BinOp):
            if isinstance(getattr(user, "op", None), ast.Div | ast.Pow):
                break
            user = w.parent(user)
        if not (w.callee(user).startswith("tf.") or isinstance(user, ast.Subscript)):
            w.doubt(Cause.TYPE_CHANGES, f"{w.quoted(read)} becomes a Python int")
    w.edit.add(*w.source.span(node.iter.func), "range")


def give_size(w: Writer, made: ast.Call) -> None:
    """Where a loop writes one item in each pass, the array is as long as the loop."""
    match w.parent(made):
        case ast.Assign(targets=[ast.Name(id=array)]):
            bound = _bound_of_for(w, made, array) or _bound_of_while_loop(w, made, array)
        case _:
            bound = None
    if bound is None or not _is_at_hand(w, bound, made):
        raise w.refusal(Cause.NOT_STATIC, "give it the size that it has in the end")
    if not (w.holds(bound, Scalar) or w.callee(getattr(bound, "value", bound)) == "tf.shape"):
        w.doubt(Cause.SHAPE_UNSEEN, f"XLA compiles again for each value of {w.quoted(bound)}")
    given = w.arguments(made, ("dtype", "size", "dynamic_size"))
    kept = [w.text(given["dtype"]), f"size={w.text(bound)}"]
    kept += [w.text(k) for k in made.keywords if k.arg not in ("dtype", "size", "dynamic_size")]
    if len(made.args) > 3:
        raise w.refusal(Cause.NOT_STATIC, "give it the size that it has in the end")
    kept[0] = ("" if made.args else "dtype=") + kept[0]
    w.edit.replace(made, f"{w.text(made.func)}({', '.join(kept)})")


def _writes(scope: ast.AST, array: str) -> list[ast.Call]:
    return [
        node
        for node in ast.walk(scope)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == f"{array}.write" and node.args
    ]


def _only_stacks_after(w: Writer, scope: ast.AST, array: str) -> bool:
    """Its size so far is not read."""
    methods = (
        n.attr
        for n in ast.walk(scope)
        if isinstance(n, ast.Attribute) and ast.unparse(n.value) == array
    )
    return all(method in ("write", "stack", "concat", "read") for method in methods)


def _bound_of_for(w: Writer, made: ast.Call, array: str) -> ast.expr | None:
    scope = w.scope_of(made)
    writes = _writes(scope, array)
    loop = w.parent(w.module.statement_of(writes[0])) if len(writes) == 1 else None
    match loop:
        case ast.For(target=ast.Name(id=counter), iter=ast.Call(args=[bound]) as source) if (
            w.callee(source) in ("tf.range", "builtins.range")
            and w.parent(loop) is w.parent(w.module.statement_of(made))
            and ast.unparse(writes[0].args[0]) == counter
            and sum(
                name.id == counter for name in names_in([loop]) if isinstance(name.ctx, ast.Store)
            )
            == 1
            and not any(
                isinstance(n, ast.Break | ast.Continue | ast.Return) for n in ast.walk(loop)
            )
            and _only_stacks_after(w, scope, array)
        ):
            return bound
    return None


def _bound_of_while_loop(w: Writer, made: ast.Call, array: str) -> ast.expr | None:
    """`tf.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, a.write(i, ...)), [0, array])`."""
    scope = w.scope_of(made)
    loops = [n for n in walk_scope(getattr(scope, "body", [])) if w.callee(n) == "tf.while_loop"]
    if len(loops) != 1 or not isinstance(loops[0], ast.Call):
        return None
    given = w.arguments(loops[0], ("cond", "body", "loop_vars"))
    starts = getattr(given.get("loop_vars"), "elts", [])
    spelt = [ast.unparse(start) for start in starts]
    test, step = (w.value(given.get(role, made)) for role in ("cond", "body"))
    if len(given) != 3 or array not in spelt or not _is_zero(w, starts[0]):
        return None
    if not (isinstance(test, Function) and isinstance(step, Function)):
        return None
    names, inner = ([p.arg for p in each.node.args.args] for each in (test, step))
    if len(inner) != len(starts) or w.index.flow(step.node).stores(inner[0]):
        return None
    held = inner[spelt.index(array)]
    writes = _writes(step.node, held)
    is_sure = not any(isinstance(n, ast.If | ast.IfExp | ast.For) for n in ast.walk(step.node))
    match _result(test), _result(step):
        case ast.Compare(ast.Name(id=counter), [ast.Lt()], [bound]), (
            ast.Tuple(elts=[advanced, *_]) | ast.List(elts=[advanced, *_])
        ) if (
            counter == names[0]
            and not w.mentions([bound], names)
            and ast.unparse(advanced) == f"{inner[0]} + 1"
            and [ast.unparse(write.args[0]) for write in writes] == [inner[0]]
            and is_sure
            and _only_stacks_after(w, step.node, held)
        ):
            return bound
    return None


def _is_zero(w: Writer, start: ast.expr) -> bool:
    start = (w.definition(start) if isinstance(start, ast.Name) else None) or start
    if isinstance(start, ast.Call) and w.callee(start) == "tf.constant" and start.args:
        start = start.args[0]
    return isinstance(start, ast.Constant) and start.value == 0


def _result(function: Function) -> ast.AST | None:
    body = function.node.body
    return getattr(body[-1], "value", None) if isinstance(body, list) else body
