"""Early returns, loop ends and recursions that a tensor decides, in forms that AutoGraph converts."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.values import Scalar, is_real
from graphsafe.analysis.program.flow import stored_names, walk_scope
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control.branching import following
from graphsafe.lowering.core.writer import Writer


def _opposite(w: Writer, test: ast.expr) -> str:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return w.text(test.operand)
    match test:
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
            sign = "!=" if isinstance(op, ast.Eq) else "=="
            return w.fill(f"$x {sign} $y", x=w.text(left), y=w.text(right))
    return w.fill("not $test", test=w.text(test))


def _is_bare(node: ast.AST) -> bool:
    return isinstance(node, ast.Return) and (
        node.value is None or (isinstance(node.value, ast.Constant) and node.value.value is None)
    )


def without_early_return(w: Writer, node: ast.AST) -> None:
    """In a function that returns nothing, what an early `return` skips goes under the test."""
    function = w.parent(node)
    if isinstance(node, ast.If) and isinstance(function, ast.FunctionDef) and not node.orelse:
        *first, last = node.body
        rest = following(w, node)
        returns = [n for n in walk_scope([*node.body, *rest]) if isinstance(n, ast.Return)]
        if rest and returns == [last] and _is_bare(last):
            w.check_traceable_once(node, [*first, *rest])
            if first:
                head = w.source.text[w.source.span(node)[0] : w.source.span(first[-1])[1]]
                text = w.edit.lines(
                    node, [head, w.edit.block("else:", [w.nested(rest, node)], node)]
                )
            else:
                text = w.edit.block(f"if {_opposite(w, node.test)}:", [w.nested(rest, node)], node)
            return w.edit.replace(node, text, through=rest[-1])
    advice = "return tensors on both sides, with a flag that says whether they count"
    raise w.refusal(Cause.PYTHON_OBJECT, advice)


def onto_graph_loop(w: Writer, node: ast.AST) -> None:
    """Make a Python loop a graph loop from its first pass, so that a tensor can end it."""
    assert isinstance(node, ast.For | ast.While)
    w.near = node
    if isinstance(node, ast.For) and w.callee(node.iter) != "builtins.range":
        raise w.refusal(
            Cause.LEAVES_EARLY,
            "loop over a tensor, such as tf.range, or make the condition of a `while` one",
        )
    w.check_traceable_once(node, node.body)
    if any(isinstance(inner, ast.Return) for inner in walk_scope(node.body)):
        raise w.refusal(
            Cause.LEAVES_EARLY,
            "AutoGraph cannot return from inside a graph loop; `break` and return after it",
        )
    _doubt_python_numbers(w, node)
    if isinstance(node, ast.While):
        function = "tf.constant" if isinstance(node.test, ast.Constant) else "tf.convert_to_tensor"
        test = "True" if isinstance(node.test, ast.Constant) else w.text(node.test)
        w.edit.replace(node.test, w.call(function, test))
    elif isinstance(node.iter, ast.Call):
        w.edit.replace(node.iter, w.edit.splice(node.iter, {node.iter.func: w.fill("tf.range")}))


def _doubt_python_numbers(w: Writer, loop: ast.For | ast.While) -> None:
    """What stays a Python number from pass to pass today becomes a tensor of 32 bits."""
    counters = stored_names([loop.target]) if isinstance(loop, ast.For) else []
    changed = []
    for use in walk_scope(loop.body):
        if not isinstance(use, ast.Name):
            continue
        parent = w.parent(use)
        if isinstance(use.ctx, ast.Load):
            is_index = isinstance(parent, ast.Subscript) and w.is_tensor(parent.value)
            changed += [use.id] * (use.id in counters and not is_index)
        elif isinstance(value := w.value(getattr(parent, "value", use)), Scalar):
            is_kept = w.flow(loop).is_carried(use.id, loop) or w.flow(loop).is_live_after(
                use.id, loop
            )
            is_update = isinstance(parent, ast.AugAssign) and w.is_real(parent)
            changed += [use.id] * (is_kept and value.type != "bool" and not is_update)
    for name in dict.fromkeys(changed):
        w.doubt(Cause.TYPE_CHANGES, f"`{name}` becomes a tensor")


def recursion_as_loop(w: Writer, call: ast.AST) -> None:
    """`if test: return f(next)`, then `return result`, in either order."""
    function = w.scope_of(call)
    refusal = w.refusal(
        Cause.NO_GRAPH_FORM, "write it as a `while` loop, or bound its depth in Python"
    )
    if not (isinstance(call, ast.Call) and isinstance(function, ast.FunctionDef)):
        raise refusal
    match function.body[ast.get_docstring(function) is not None :]:
        case [ast.If(body=[ast.Return() as one], orelse=[]) as node, ast.Return() as other]:
            last: ast.stmt = other
        case [ast.If(body=[ast.Return() as one], orelse=[ast.Return() as other]) as node]:
            last = node
        case _:
            raise refusal
    result = other if one.value is call else one
    callees = [each for frame in w.frames(call) for site, each in frame.callees if site is call]
    is_own = all(callee.node is function for callee in callees)
    if call not in (one.value, other.value) or not is_own or w.mentions([result], [function.name]):
        raise refusal
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    names = names[isinstance(call.func, ast.Attribute) :]
    given = w.arguments(call, names)
    changes = {name: new for name, new in given.items() if getattr(new, "id", "") != name}
    is_nested = any(
        w.text(getattr(n, "func", n)) == w.text(call.func)
        for a in given.values()
        for n in ast.walk(a)
        if isinstance(n, ast.Call)
    )
    if set(given) != set(names) or function.args.kwonlyargs or not changes or is_nested:
        raise refusal
    w.near = node
    w.check_traceable_once(node, [node.test, *changes.values()])
    for name, new in changes.items():
        if not is_real(w.value(new)):
            w.doubt(Cause.TYPE_CHANGES, f"`{name}` becomes a tensor")
    test = w.text(node.test) if result is other else _opposite(w, node.test)
    step = f"{', '.join(changes)} = {', '.join(map(w.text, changes.values()))}"
    loop = w.edit.block(f"while {test}:", [step], node)
    w.edit.replace(node, w.edit.lines(node, [loop, w.text(result)]), through=last)
