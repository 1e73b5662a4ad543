"""Code that is there to run while a function is traced: a count of traces, or a word about them."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import UNKNOWN, holds_symbolic, is_real
from graphsafe.analysis.program.flow import last_word, names_in, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis

_OF_TRACING = re.compile(r"\b(re-?)?(trac(e|ed|ing)|compiling)\b|building (the |a )?graph", re.I)
_SHOWS = re.compile(r"print$|assert[A-Z]|(debug|info|warn|warning)$")


def is_meant(event: Event, analysis: Analysis) -> bool:
    if event.hazard is Hazard.PRINT:
        return isinstance(event.node, ast.Call) and _announces_trace(event.node, event.frame)
    return event.hazard is Hazard.STATE and _counts_traces(event, analysis)


def _announces_trace(call: ast.Call, frame: Frame) -> bool:
    """It shows only arguments as they came, and either says so or stands beside a tf.print."""
    shown = {n.id for n in names_in(call.args) if holds_symbolic(frame.facts.get(n, UNKNOWN))}
    flow = frame.module.flow_of(frame.node)
    changed = {n.id for n in flow.names if isinstance(n.ctx, ast.Store) and n.lineno < call.lineno}
    nodes = list(walk_scope(call.args))
    computes = any(
        isinstance(n, (ast.Call, ast.BinOp)) and is_real(frame.facts.get(n)) for n in nodes
    )
    if computes or not shown or not shown <= set(flow.parameters) - changed:
        return False
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return any(map(_OF_TRACING.search, texts)) or any(
        isinstance(other, ast.Call)
        and getattr(frame.facts.get(other.func), "name", "") == "tf.print"
        and shown <= {name.id for name in names_in(other.args)}
        for other in frame.facts
    )


def _counts_traces(event: Event, analysis: Analysis) -> bool:
    """One is added on each pass, and nothing but a message or an assertion reads the sum."""
    module = event.frame.module
    statement = module.statement_of(event.node)
    match statement:
        case ast.AugAssign(target, ast.Add(), step) | ast.Assign(
            [target], ast.BinOp(op=ast.Add(), right=step)
        ) if isinstance(step, ast.Constant) and step.value == 1:
            word = last_word(target)
        case _:
            return False
    if any(isinstance(above, (ast.For, ast.While)) for above in _within(statement, event.frame)):
        return False
    reads = [
        (user, node)
        for user in analysis.mentioning(module)
        if word in user.source.text
        for node in user.spelt.get(word, ())
        if isinstance(node.ctx, ast.Load) and user.statement_of(node) is not statement
    ]
    return bool(reads) and all(_is_only_shown(node, user) for user, node in reads)


def _within(node: ast.AST, frame: Frame) -> list[ast.AST]:
    above = list(frame.module.ancestors(node))
    return above[: above.index(frame.node)] if frame.node in above else above


def _is_only_shown(read: ast.AST, module: Module) -> bool:
    """A loop that shows the count as it goes takes it for a count of steps."""
    statement = module.statement_of(read)
    if isinstance(statement, ast.If) and not statement.orelse:
        return isinstance(statement.body[-1], ast.Raise) or all(map(_shows, statement.body))
    in_loop = any(isinstance(above, (ast.For, ast.While)) for above in module.ancestors(read))
    return isinstance(statement, (ast.Assert, ast.Raise)) or (_shows(statement) and not in_loop)


def _shows(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=callee)):
            is_op = last_word(getattr(callee, "value", None)) == "tf"
            return not is_op and bool(_SHOWS.match(last_word(callee)))
    return False
