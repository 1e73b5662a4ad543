"""`if` statements on tensors: kept where AutoGraph converts them, and tf.cond elsewhere."""

from __future__ import annotations

import ast
from functools import partial
from itertools import takewhile

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import as_alternatives, join_all, select
from graphsafe.analysis.domain.values import STRING_ROLES, Scalar, Stack, Tensor, Value, is_real
from graphsafe.analysis.program.flow import always_returns, block_of, stored_names, walk_scope
from graphsafe.fitness.checks import choices, effects
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, spell
from graphsafe.lowering.core.wording import outcomes
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import conditions, messages
from graphsafe.rewrite.code import Code


def siblings(w: Writer, node: ast.stmt) -> list[ast.stmt]:
    return block_of(w.parent(node), node)


def following(w: Writer, node: ast.stmt) -> list[ast.stmt]:
    block = siblings(w, node)
    return block[block.index(node) + 1 :]


def is_elif(w: Writer, node: ast.AST) -> bool:
    return isinstance(node, ast.If) and w.text(node).startswith("elif")


def _guarded_raise(w: Writer, node: ast.If) -> tuple[ast.Raise, bool, list[ast.stmt]] | None:
    """The `raise` that the test decides, the outcome that reaches it, and the other branch."""
    after = following(w, node)[:1] if not node.orelse and always_returns(node.body) else []
    for when, branch, other in (
        (True, node.body, node.orelse),
        (False, node.orelse or after, node.body),
    ):
        if len(branch) == 1 and isinstance(branch[0], ast.Raise):
            return branch[0], when, other
    return None


def prepare(w: Writer, node: ast.If) -> None:
    """Check that a graph can take this branch at run time, and plan the casts that it needs."""
    w.near = node
    if _guarded_raise(w, node):
        return
    branches = [*node.body, *node.orelse]
    exits = [
        n
        for n in walk_scope(branches, (ast.FunctionDef, ast.Lambda))
        if isinstance(n, ast.Return | ast.Break | ast.Continue)
    ]
    for leave in exits:
        loops = [
            a
            for a in w.module.ancestors(leave)
            if isinstance(a, ast.For | ast.While) and w.scope_of(a) is w.scope_of(node)
        ]
        outer = [
            loop
            for loop in (loops if isinstance(leave, ast.Return) else loops[:1])
            if loop.lineno < node.lineno
        ]
        if outer and not w.has_autograph(node):
            reason = f"without AutoGraph, {w.quoted(leave)} under a tensor's test has no graph form"
            raise w.refusal(Cause.LEAVES_EARLY, reason)
        if any(not w.merges(loop) for loop in outer):
            raise w.refusal(
                Cause.LEAVES_EARLY, f"{w.quoted(leave)} would leave a Python loop on a tensor's say"
            )
    w.check_traceable_once(node, branches + (following(w, node) if exits else []))
    if any(isinstance(leave, ast.Return) for leave in exits):
        _unify_returns(w, node)
    flow = w.flow(node)
    for name, (first, second, merged) in w.merges(node).items():
        if not flow.is_live_after(name, node) or (
            isinstance(merged, Stack) and _is_accumulated(w, name, node)
        ):
            continue
        if first is None or second is None:
            _initialize(w, node, name, merged)
            continue
        w.heed(choices.check_selectable(w, [first, second], f"`{name}`"))
        for value, body in ((first, node.body), (second, node.orelse)):
            settle(w, node, name, value, merged, body)


def _is_accumulated(w: Writer, name: str, node: ast.AST) -> bool:
    return any(
        call in w.plan.appends and w.mentions([call.func], [name])
        for call in ast.walk(node)
        if isinstance(call, ast.Call)
    )


def _initialize(w: Writer, node: ast.If, name: str, merged: Value) -> None:
    if not (
        w.event(node, Hazard.BRANCHES)
        and isinstance(merged, Tensor)
        and shapes.is_known(merged.shape)
    ):
        raise w.refusal(
            Cause.UNSET_NAME, f"`{name}` is set in one branch only; give it a value before the `if`"
        )
    w.doubt(
        Cause.ERROR_DIFFERS,
        f"`{name}` becomes zeros where it was unset, so reading it there no longer fails",
    )
    zeros = w.fill(f"tf.zeros({list(merged.shape)}, $dtype)", dtype=spell(w, w.dtype(merged)))
    w.plan.before[chain_head(w, node)] += (f"{name} = {zeros}",)


def chain_head(w: Writer, node: ast.stmt) -> ast.stmt:
    while is_elif(w, node) and isinstance(parent := w.parent(node), ast.If):
        node = parent
    return node


def settle(
    w: Writer, node: ast.stmt, name: str, value: Value, merged: Value, body: list[ast.stmt]
) -> None:
    """Have `name` leave `body`, or enter `node` if the body leaves it alone, in the merged dtype."""
    dtype = w.dtype(merged)
    if not isinstance(merged, Tensor) or merged.role in STRING_ROLES or is_real(value):
        return
    if not isinstance(value, Scalar | Tensor) or dtypes.same(w.dtype(value), dtype):
        return
    node = chain_head(w, node)
    inside = [statement for statement in body if name in stored_names([statement])]
    block = siblings(w, node)
    stores = inside or [s for s in block[: block.index(node)] if name in stored_names([s])]
    last = stores[-1] if stores else None
    used_between = (
        last
        and not inside
        and any(last.lineno < use.lineno < node.lineno for use in w.flow(node).loads(name))
    )
    if isinstance(last, ast.Assign) and len(last.targets) == 1 and not used_between:
        target, assigned = last.targets[0], last.value
        if (
            isinstance(target, ast.Tuple)
            and isinstance(assigned, ast.Tuple)
            and len(target.elts) == len(assigned.elts)
        ):
            target, assigned = next(
                (t, a)
                for t, a in zip(target.elts, assigned.elts, strict=True)
                if name in stored_names([t])
            )
        if isinstance(target, ast.Name):
            w.plan.coerced[assigned] = dtype
            return
    if isinstance(last, ast.If) and inside and w.is_tensor(last.test):
        for branch in (last.body, last.orelse):
            settle(w, last, name, value, merged, branch)
        return
    convert = "constant" if isinstance(value, Scalar) else "cast"
    line = w.fill(f"{name} = tf.{convert}({name}, $dtype)", dtype=spell(w, dtype))
    lines, place = (w.plan.after, inside[-1]) if inside else (w.plan.before, node)
    lines[place] += (line,) * (line not in lines[place])


def _unify_returns(w: Writer, node: ast.If) -> None:
    found: dict[ast.AST, list[Value]] = {}
    for frame in w.traced_frames(node):
        for statement, value, guard in frame.returns:
            if guard or getattr(statement, "lineno", 0) > node.lineno or statement is frame.node:
                found.setdefault(statement, []).append(value)
    values = as_alternatives([join_all(each) for each in found.values()], symbolic=True)
    if not values:
        return
    w.heed(choices.check_selectable(w, values, "the result"))
    merged = values[0]
    for value in values[1:]:
        merged = select(merged, value, w.value(node.test))
    conditions.unify(w, [s.value for s in found if isinstance(s, ast.Return) and s.value], merged)


def if_statement(w: Writer, node: ast.If) -> str:
    """The new statement. It may take in the statements after it."""
    if guarded := _guarded_raise(w, node):
        error, when, other = guarded
        if error in following(w, node):
            w.plan.absorbs[node] = error
        check = messages.raise_as_assertion(w, node, error, when)
        return w.edit.lines(node, [check, *([_moved(w, other, node)] if other else [])])
    if w.has_autograph(node) and not w.rank(node.test):
        return w.compound(node, {node.test: conditions.truth(w, node.test)})
    returns = any(
        isinstance(n, ast.Return)
        for n in walk_scope([*node.body, *node.orelse], (ast.FunctionDef, ast.Lambda))
    )
    return _returning(w, node) if returns else _assigning(w, node)


def _moved(w: Writer, body: list[ast.stmt], to: ast.stmt) -> str:
    """A branch as statements of its own."""
    if not is_elif(w, body[0]):
        return w.nested(body, to)
    w.plan.left_alone.add(body[0])
    return w.statements(body).removeprefix("el")


def _choose(w: Writer, test: ast.expr, first: str, second: str, deferred: bool = True) -> str:
    """Pick between two functions, or between two expressions that are `deferred` here."""
    if not w.is_tensor(test):
        return w.fill("$x if $test else $y", x=first, test=w.code(test), y=second)
    if w.rank(test) and not (set(w.tensor(test).shape) == {1} and not w.has_autograph(test)):
        if not deferred or not all(
            Code(side).is_simple or Code(side).callee in (w.fill("tf.constant"), w.fill("tf.where"))
            for side in (first, second)
        ):
            raise w.refusal(
                Cause.SHAPES_DIFFER,
                f"{w.quoted(test)} holds several answers, and `if` can take only one",
            )
        return w.call("tf.where", conditions.truth(w, test), first, second)
    pattern = "tf.cond($test, lambda: $x, lambda: $y)" if deferred else "tf.cond($test, $x, $y)"
    return w.fill(pattern, test=conditions.truth(w, test), x=first, y=second)


def _does_nothing(statement: ast.stmt) -> bool:
    is_mention = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Name)
    return is_mention or isinstance(statement, ast.Pass)


def picked_item(w: Writer, call: ast.Call, value: ast.expr) -> str:
    """What is appended, in the dtype that all the items of its list share."""
    dtype = w.plan.appends[call]
    return w.code(value) if w.dtype_of(value) == dtype else as_dtype(w, value, dtype, strong=True)


def _as_expression(w: Writer, body: list[ast.stmt], name: str | None) -> str | None:
    """Branches that only return a value, or only assign `name`, as one expression."""
    match [statement for statement in body if not _does_nothing(statement)]:
        case [] if name:
            return name
        case [ast.Expr(value=ast.Call(args=[item]) as call)] if (
            name and w.plan.picks.get(call) == name
        ):
            return picked_item(w, call, item)
        case [ast.Return(value=ast.expr() as value), *_] if not name:
            return w.returned(value)
        case [ast.Assign(targets=[ast.Name(id=target)], value=value)] if target == name:
            return w.code(value)
        case [ast.If() as node, *rest] if not (name and rest):
            with w.inside_lambda():
                first, second = (
                    _as_expression(w, branch + rest, name) for branch in (node.body, node.orelse)
                )
            return _choose(w, node.test, first, second) if first and second else None
    return None


def _branch_lambda(w: Writer, body: list[ast.stmt], outputs: list[str]) -> str | None:
    with w.inside_lambda():
        if all(map(_does_nothing, body)):
            return w.fill("lambda: $x", x=", ".join(outputs) or "None")
        if len(outputs) < 2 and (expression := _as_expression(w, body, next(iter(outputs), None))):
            return w.fill("lambda: $x", x=expression)
    return None


def _branch_function(
    w: Writer, node: ast.If, wishes: list[str], blocks: list[list[ast.stmt]], outputs: list[str]
) -> tuple[str, list[str]]:
    """A callable for one branch, and the `def` that it needs."""
    body = [statement for block in blocks for statement in block]
    flow, name = w.flow(node), w.names.fresh(*wishes)
    earlier = {
        *flow.parameters,
        *(s.id for s in flow.names if isinstance(s.ctx, ast.Store) and s.lineno < node.lineno),
    }
    always_set = stored_names(s for s in body if isinstance(s, ast.Assign))
    reads = {
        n.id
        for n in flow.names
        if n.lineno >= node.lineno
        and any(s.lineno <= n.lineno <= (s.end_lineno or 0) for s in body)
        and (isinstance(n.ctx, ast.Load) or isinstance(w.parent(n), ast.AugAssign))
    }
    lines = [_moved(w, block, node) for block in blocks if block]
    lines += [f"return {', '.join(outputs)}"] * bool(outputs)
    written = ast.parse(w.edit.block("if 1:", lines, node)).body
    inherited = [
        n for n in stored_names(written) if n in earlier and (n in reads or n not in always_set)
    ]
    return name, [
        w.edit.block(f"def {name}({', '.join(f'{n}={n}' for n in inherited)}):", lines, node)
    ]


def _returning(w: Writer, node: ast.If) -> str:
    rest = [] if always_returns([node]) else following(w, node)
    if not (always_returns(node.body) or always_returns(node.orelse)) or not always_returns(
        [node, *rest]
    ):
        raise w.refusal(
            Cause.LEAVES_EARLY,
            f"without AutoGraph, every path after {w.quoted(node.test)} must end in a `return`",
        )
    if rest:
        w.plan.absorbs[node] = rest[-1]
    with w.attempt():
        if expression := _as_expression(w, [node, *rest], None):
            return f"return {expression}"
    blocks = [[side, [] if always_returns(side) else rest] for side in (node.body, node.orelse)]
    if w.is_tensor(node.test) and (flat := _both_computed(w, node, [a + b for a, b in blocks])):
        return w.edit.lines(node, flat)
    definitions, call = _cond(w, node, blocks, [])
    return w.edit.lines(node, [*definitions, f"return {call}"])


def _cond(
    w: Writer, node: ast.If, sides: list[list[list[ast.stmt]]], outputs: list[str]
) -> tuple[list[str], str]:
    """The `def`s that the two sides need, and the call that picks one."""
    bodies = [[statement for block in side for statement in block] for side in sides]
    lambdas = [_branch_lambda(w, body, outputs) for body in bodies]
    if not lambdas[1] and not all(map(_does_nothing, bodies[0])):
        lambdas[0] = None  # or the first branch would stand after the second
    holds, fails = outcomes(node.test)
    wishes = [f"if_{holds}"], ["otherwise", f"if_{fails}"]
    (first, first_def), (second, second_def) = (
        (short, []) if short else _branch_function(w, node, names, side, outputs)
        for short, names, side in zip(lambdas, wishes, sides, strict=True)
    )
    return first_def + second_def, _choose(w, node.test, first, second, deferred=False)


def _both_computed(w: Writer, node: ast.If, bodies: list[list[ast.stmt]]) -> list[str] | None:
    """Two formulas for a number, as a schedule has, stay flat: tf.where then picks one."""
    steps = [statement for body in bodies for statement in body[:-1]]
    results = [body[-1].value for body in bodies if isinstance(body[-1], ast.Return)]
    values = [s.value for s in steps if isinstance(s, ast.Assign) and stored_names([s])] + results
    if len(results) < 2 or len(values) < len(steps) + 2 or w.rank(node.test) != 0:
        return None
    if not all(value and _is_plain_number(w, value) for value in values):
        return None
    if w.mentions([node.test], stored_names(steps)) or w.mentions(
        bodies[1], stored_names(bodies[0])
    ):
        return None
    if "#" in w.source.text[w.source.span(node)[0] : w.source.span(bodies[1][-1])[1]]:
        return None
    names, lines = [w.names.fresh(word) for word in outcomes(node.test)], []
    for name, body, result in zip(names, bodies, results, strict=True):
        assert result is not None
        lines += [w.nested([statement], node) for statement in body[:-1]]
        with w.inside_lambda():
            lines.append(f"{name} = {w.returned(result)}")
    return [*lines, f"return {w.call('tf.where', conditions.truth(w, node.test), *names)}"]


def _is_plain_number(w: Writer, node: ast.expr) -> bool:
    """Cheap, and harmless to compute where it is not wanted: it has no gradient to spoil."""
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
    tensors = [part for part in parts if w.holds(part, Tensor)]
    has_gradient = any(w.is_real(part) and w.kind(part) not in "bi" for part in tensors)
    if has_gradient or any(w.rank(part) != 0 for part in tensors) or w.kind(node) not in "if":
        return False
    return effects.cannot_fail(w, node)


def _assigning(w: Writer, node: ast.If) -> str:
    flow = w.flow(node)
    changed = dict.fromkeys([*stored_names([node]), *w.merges(node)])
    outputs = [
        name
        for name in changed
        if flow.is_live_after(name, node)
        or (name in w.merges(node) and name not in stored_names([node]))
    ]
    picks = {call: w.plan.picks[call] for call in ast.walk(node) if call in w.plan.picks}
    outputs = [
        name for name in outputs if not any(w.mentions([vars(c)["func"]], [name]) for c in picks)
    ]
    outputs += dict.fromkeys(picks.values())
    with w.attempt():
        if len(outputs) == 1 and (expression := _as_expression(w, [node], outputs[0])):
            return f"{outputs[0]} = {expression}"
    definitions, call = _cond(w, node, [[node.body], [node.orelse]], outputs)
    return w.edit.lines(node, [*definitions, f"{', '.join(outputs)} = {call}" if outputs else call])


def return_on_both_sides(w: Writer, node: ast.AST) -> None:
    """AutoGraph pairs a `return` only with the statements that follow its `if` in the same block."""
    assert isinstance(node, ast.If)
    outer = w.parent(node)
    if is_elif(w, node) and _earlier_branches_return(w, node):
        for link in takewhile(partial(is_elif, w), [node, *w.module.ancestors(node)]):
            start = w.source.span(link)[0]
            w.edit.add(start, start + len("elif"), "if")
        return None
    while isinstance(outer, ast.If) and not following(w, outer):
        outer = w.parent(outer)
    match following(w, outer) if isinstance(outer, ast.If) else []:
        case [ast.Return() as last] if "\n" not in w.text(last) and not (
            is_elif(w, node) and node.orelse
        ):
            end, line = siblings(w, node)[-1], w.text(last)
            added = w.edit.block("else:", [line], node) if is_elif(w, node) else line
            offset = w.source.line_starts[end.end_lineno or 0] - 1
            return w.edit.add(offset, offset, f"\n{w.edit.indent(node)}{added}")
    raise w.refusal(Cause.LEAVES_EARLY, "keep the result in a variable, and return it once")


def _earlier_branches_return(w: Writer, node: ast.stmt) -> bool:
    while is_elif(w, node) and isinstance(parent := w.parent(node), ast.If):
        if not always_returns(parent.body):
            return False
        node = parent
    return True
