"""Lists that grow in a tensor loop: a comprehension where that is all the loop does, else a TensorArray."""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import TypeGuard

from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.values import Rows, Scalar, Seq, Stack, Tensor, known
from graphsafe.analysis.program.flow import contains, stored_names, walk_scope
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.checks import aliases, effects, uniformity
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import branching, columns, comprehensions
from graphsafe.lowering.core.casts import as_dtype, cast, spell
from graphsafe.lowering.core.writer import Writer


def _name_of(w: Writer, site: ast.AST) -> ast.Name:
    parent = w.parent(site)
    statement = w.module.statement_of(site)
    target = (
        statement.targets[0]
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1
        else getattr(statement, "target", None)
    )
    if (
        isinstance(parent, ast.Tuple)
        and isinstance(target, ast.Tuple)
        and len(target.elts) == len(parent.elts)
    ):
        target = (
            target.elts[parent.elts.index(site)]
            if w.parent(parent) is statement and isinstance(site, ast.expr)
            else None
        )
    elif parent is not statement:
        target = None
    if not isinstance(target, ast.Name) or not (
        isinstance(site, ast.List) or (isinstance(site, ast.Call) and not site.args)
    ):
        raise w.refusal(
            Cause.LIST_IN_USE,
            f"the list {w.quoted(site)} is not simply created and then appended to",
        )
    return target


def _append_of(w: Writer, use: ast.AST) -> ast.Call | None:
    call = w.parent(w.parent(use))
    match w.parent(call):
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="append"), args=[_]) as found) if (
            found.func is w.parent(use)
        ):
            return found
        case ast.Expr(
            value=ast.Call(func=ast.Attribute(attr="insert"), args=[ast.Constant(0), _]) as found
        ) if found.func is w.parent(use):
            return found
    return None


def prepare(w: Writer, site: ast.AST) -> None:
    """Plan the fix of one list, from where it is created."""
    store = _name_of(w, site)
    creation = w.near = w.module.statement_of(site)
    name, uses = store.id, w.flow(site).readers(store)
    appends = [call for use in uses if (call := _append_of(w, use))]
    fillers = [
        s for s in branching.following(w, creation) if any(contains(s, call) for call in appends)
    ]
    if not appends or any(not any(contains(s, call) for s in fillers) for call in appends):
        raise w.refusal(
            Cause.LIST_IN_USE, f"`{name}` is not filled by plain `append` calls after its creation"
        )
    for call in appends:
        w.heed(aliases.check_item_is_a_value(w, call.args[-1]))
    early = [
        use
        for use in uses
        if creation.lineno <= use.lineno <= (fillers[-1].end_lineno or 0) and not _append_of(w, use)
    ]
    users = [w.parent(use) for use in uses if use not in early and not _append_of(w, use)]
    w.plan.appends |= dict.fromkeys(appends, "")
    initial = site.elts if isinstance(site, ast.List) else []
    is_adjacent = fillers == branching.following(w, creation)[:1] and w.parent(site) is creation
    at_front = [call for call in appends if len(call.args) == 2]  # written in order, then reversed
    if at_front and (at_front != appends or early or len(initial) > 1):
        raise w.refusal(
            Cause.LIST_IN_USE, f"`{name}` grows at its front, and is used otherwise too"
        )
    is_plain = is_adjacent and not initial and not early and not at_front
    if is_plain and isinstance(fillers[0], ast.For) and _clauses(w, fillers[0]):
        w.plan.as_comprehension[creation] = fillers[0]
        return
    stack = w.value(appends[-1].func.value) if isinstance(appends[-1].func, ast.Attribute) else None
    later = [value for use in uses if isinstance(value := w.value(use), Stack)]
    stack = later[-1] if later else stack
    if not isinstance(stack, Stack) or not isinstance(stack.item, Tensor | Scalar | Stack):
        raise w.refusal(Cause.PYTHON_OBJECT, f"the items of `{name}` are not single tensors")
    dtype = w.dtype(stack)
    w.plan.appends |= dict.fromkeys(appends, dtype)
    varies = not uniformity.is_stacked_by_all(w, users) and any(
        uniformity.may_vary(w, call.args[-1]) for call in appends
    )
    joins = uniformity.concatenations(w, users) if varies and not at_front else []
    if varies and not joins:
        w.doubt(
            Cause.SHAPE_UNSEEN,
            f"the items of `{name}` may differ in shape, and a tensor cannot hold such items",
            may_fail=True,
        )
    if not (joins or early or at_front or initial) and _stays_a_list(w, name, creation, appends):
        whole = "tf.stack($x)" if dtype == "float32" else "tf.convert_to_tensor($x, $dtype)"
        w.plan.after[fillers[-1]] += (w.fill(f"{name} = {whole}", x=name, dtype=spell(w, dtype)),)
        return
    size = _fixed_size(w, appends, fillers, bool(initial or early)) if w.under_xla(site) else ""
    w.plan.natural |= dict.fromkeys(joins, "")
    options = ["infer_shape=False"] if joins else []
    if not joins and to_tensor(stack.item).shape == ():
        options.append("element_shape=[]")
    options += ["clear_after_read=False"] * bool(early)
    text = w.fill(
        "tf.TensorArray($dtype, size=$size, $options)",
        size=size or "0",
        dtype=spell(w, dtype),
        options=", ".join(["dynamic_size=True"] * (not size) + options),
    )
    for index, item in enumerate(initial):
        text += f".write({index}, {as_dtype(w, item, dtype, strong=True)})"
    w.plan.overrides[site] = text
    for use in early:
        _read_early(w, use, name)
    whole = f"{name}.{'concat' if joins else 'stack'}(){'[::-1]' if at_front else ''}"
    w.plan.after[fillers[-1]] += (f"{name} = {whole}",)


def _stays_a_list(w: Writer, name: str, creation: ast.stmt, appends: list[ast.Call]) -> bool:
    """Where every branch ends by appending, a tensor picks the item and Python counts them."""
    choices = []
    for call in appends:
        inside = takewhile(lambda above: not contains(above, creation), w.module.ancestors(call))
        decided = [a for a in inside if isinstance(a, ast.stmt) and _is_decided_by_graph(w, a)]
        choice = branching.chain_head(w, decided[-1]) if decided else None
        if not isinstance(choice, ast.If):
            return False
        choices.append(choice)
    ends = [end for choice in dict.fromkeys(choices) for end in _last_statements([choice])]
    exits = (ast.Break, ast.Continue, ast.Return, ast.Raise)
    loops = [loop for loop in loops_around(w.module, choices[0]) if not contains(loop, creation)]
    if {getattr(end, "value", None) for end in ends} != set(appends) or any(
        isinstance(node, exits) for node in walk_scope([*choices, *loops])
    ):
        return False
    item = w.names.fresh(
        name[:-1] if name.endswith("s") and name[2:] else f"{name}_item", f"next_{name}"
    )
    w.plan.picks |= dict.fromkeys(appends, item)
    for choice in dict.fromkeys(choices):
        w.plan.after[choice] += (f"{name}.append({item})",)
    return True


def _is_decided_by_graph(w: Writer, node: ast.AST) -> TypeGuard[ast.stmt]:
    return isinstance(node, ast.If | ast.For | ast.While) and any(
        node in frame.merges for frame in w.traced_frames(node)
    )


def _last_statements(body: list[ast.stmt]) -> list[ast.stmt | None]:
    """How each path through a block ends."""
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _last_statements(last.body) + _last_statements(last.orelse)
    return [last]


def _fixed_size(w: Writer, appends: list[ast.Call], fillers: list[ast.stmt], is_read: bool) -> str:
    """XLA cannot grow a TensorArray, so the loop must write one item on each pass."""
    loop = fillers[0]
    exits = any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in ast.walk(loop))
    is_regular = (
        len(appends) == 1 and w.parent(w.parent(appends[0])) is loop and not exits and not is_read
    )
    between = [
        s for s in branching.following(w, w.module.statement_of(w.near)) if s.lineno < loop.lineno
    ]
    if not (is_regular and isinstance(loop, ast.For)) or w.mentions(
        [loop.iter], stored_names(between)
    ):
        raise w.refusal(
            Cause.NOT_UNDER_XLA,
            "XLA needs a TensorArray's size before the loop, and that is not in sight",
        )
    w.heed(effects.check_loop_compiles(w))
    w.plan.loop_indexes[loop] = ""
    return columns.source_of(w, loop.iter).length


def _read_early(w: Writer, use: ast.Name, name: str) -> None:
    parent = w.parent(use)
    if (
        isinstance(parent, ast.Subscript)
        and isinstance(parent.ctx, ast.Load)
        and type(index := known(w.value(parent.slice))) is int
    ):
        w.plan.overrides[parent] = (
            f"{name}.read({name}.size() - {-index})" if index < 0 else f"{name}.read({index})"
        )
    elif w.callee(parent) == "builtins.len" and w.holds(parent, Tensor):
        w.plan.overrides[parent] = cast(w, f"{name}.size()", "int32", w.dtype_of(parent))
    else:
        raise w.refusal(
            Cause.LIST_IN_USE, f"{w.quoted(parent)} uses `{name}` as a list while it grows"
        )


def _clauses(w: Writer, loop: ast.For) -> tuple[list[ast.comprehension], ast.expr] | None:
    """Read a nest of `for` and `if` around one `append` as a comprehension."""
    clauses: list[ast.comprehension] = []
    node: ast.stmt = loop
    while isinstance(node, ast.For | ast.If) and len(node.body) == 1 and not node.orelse:
        if isinstance(node, ast.For):
            clauses.append(ast.comprehension(node.target, node.iter, [], 0))
        else:
            clauses[-1].ifs.append(node.test)
        node = node.body[0]
    if not (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Call)
        and node.value in w.plan.appends
    ):
        return None
    leaks = any(w.flow(loop).is_live_after(name, loop) for name in stored_names([loop]))
    python_filter = any(not w.is_tensor(test) for clause in clauses for test in clause.ifs)
    over_python = any(
        w.holds(clause.iter, Seq) and clause.ifs for clause in clauses
    ) or not w.merges(loop)
    over_tensor = w.holds(loop.iter, Tensor | Stack | Rows)
    if leaks or python_filter or over_python or not over_tensor:
        return None
    return clauses, node.value.args[0]


def as_comprehension(w: Writer, creation: ast.stmt) -> str:
    loop = w.plan.absorbs[creation] = w.plan.as_comprehension[creation]
    found = _clauses(w, loop)
    assert found is not None
    store = _name_of(w, getattr(creation, "value", creation))
    users = [w.parent(use) for use in w.flow(loop).readers(store) if not contains(loop, use)]
    return f"{store.id} = {comprehensions.comprehension(w, loop, *found, users)}"


def append(w: Writer, call: ast.Call) -> str:
    assert isinstance(call.func, ast.Attribute)
    name = w.text(call.func.value)
    item = branching.picked_item(w, call, call.args[-1])
    if call in w.plan.picks:
        return f"{w.plan.picks[call]} = {item}"
    loop = w.parent(w.parent(call))
    index = w.plan.loop_indexes[loop] if w.under_xla(call) else f"{name}.size()"
    return w.fill(f"{name} = {name}.write({index}, $item)", item=item)


def append_to_stack(w: Writer, call: ast.Call) -> str:
    """An `append` outside any tensor loop, to a list that is a tensor by now."""
    assert isinstance(call.func, ast.Attribute)
    owner = call.func.value
    w.heed(aliases.check_in_place(w, w.module.statement_of(call), owner))
    item = as_dtype(w, call.args[0], w.dtype_of(owner), strong=True)
    return w.fill(f"{w.text(owner)} = tf.concat([{w.text(owner)}, [$item]], 0)", item=item)


def reverse_stack(w: Writer, statement: ast.stmt, owner: ast.expr) -> str:
    w.heed(aliases.check_in_place(w, statement, owner))
    return f"{w.text(owner)} = {w.text(owner)}[::-1]"


def grow_in_place(w: Writer, loop: ast.AST, name: str) -> None:
    """`items = items + [item]` becomes the `append` that the next pass has a graph form for."""
    flow = w.flow(loop)
    refusal = w.refusal(Cause.PYTHON_OBJECT, "collect the items in a tf.TensorArray")
    growing = [store for store in flow.stores(name) if contains(loop, store)]
    starts = [
        flow.value_of(store) for store in flow.stores(name) if store.lineno < vars(loop)["lineno"]
    ]
    reads = [use for use in flow.loads(name) if use.lineno <= vars(loop)["end_lineno"]]
    is_own = len(starts) == 1 and isinstance(starts[0], ast.List) and len(reads) == len(growing)
    for store in growing:
        match flow.value_of(store):
            case ast.BinOp(ast.Name(id=old), ast.Add(), ast.List([item])) if old == name:
                pattern = f"{name}.append($item)"
            case ast.BinOp(ast.List([item]), ast.Add(), ast.Name(id=old)) if old == name:
                pattern = f"{name}.insert(0, $item)"
            case _:
                raise refusal
        if not (is_own and w.is_real(item) and isinstance(w.parent(store), ast.Assign)):
            raise refusal
        w.edit.replace(w.parent(store), w.fill(pattern, item=w.text(item)))


def keep_write(w: Writer, call: ast.AST) -> None:
    statement = w.module.statement_of(call)
    match call:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name))) if w.flow(call).stores(name):
            return w.edit.replace(statement, f"{name} = {w.text(call)}")
    raise w.refusal(
        Cause.SHARED_MEMORY,
        "the TensorArray is not this function's own; return the result of the write",
    )
