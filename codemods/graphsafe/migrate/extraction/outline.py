"""Write a block as a function: where it stands, what it is called, and what it takes and gives."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from keyword import iskeyword
from math import prod

from graphsafe.analysis.domain.shape_rules import range_length
from graphsafe.analysis.domain.values import (
    Either,
    Instance,
    Role,
    Value,
    has_role,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import (
    SEE_NAMES,
    block_of,
    first_line,
    last_word,
    names_in,
    walk_scope,
)
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import CALLS_PER_TRACE, loops_around, repeats, runs_in_a_loop
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import callee_name
from graphsafe.inputs.magics import MARKED
from graphsafe.inputs.notebook import CELL_MARK
from graphsafe.inputs.source import position
from graphsafe.lowering.core.writer import Writer
from graphsafe.migrate.extraction import liveness
from graphsafe.migrate.extraction.blocks import Block, tapes_of, updates_variables
from graphsafe.migrate.extraction.hoisting import Hoisting
from graphsafe.migrate.policy import Held
from graphsafe.rewrite.apply import spliced
from graphsafe.rewrite.blocks import reindent


@dataclass
class Outline:
    block: Block
    anchor: ast.stmt  # the function goes just above this
    name: str = ""
    receiver: str = ""  # where it becomes a method
    parameters: dict[str, ast.expr] = field(default_factory=dict)  # each with its argument
    hoisted: dict[ast.AST, str] = field(default_factory=dict)  # Python work that the caller does
    conversions: dict[ast.AST, str] = field(default_factory=dict)  # templates, for some of that
    results: list[str] = field(default_factory=list)
    doubts: list[Objection] = field(default_factory=list)

    @property
    def qualified_name(self) -> str:
        module = self.block.module
        around = module.qualified_name(module.parent(self.anchor) or self.anchor)
        return self.name if around == "<module>" else f"{around}.{self.name}"


def outline(analysis: Analysis, block: Block, taken: Container[str]) -> Outline:
    """`taken` are the names of new steps that the text does not show yet."""
    module, moved = block.module, block.moved()
    for use in names_in([block.scope]):
        call = module.parent(use)
        has_subject = use.id == "vars" and getattr(call, "args", None)
        if use.id in SEE_NAMES and getattr(call, "func", None) is use and not has_subject:
            raise Held(Cause.CODE_UNSEEN, "it may read any name that the step sets", module, use)
    assigned: set[str] = set()
    inputs = liveness.flow_through(moved, assigned)
    stored = liveness.bound_by(moved)
    plan, changing = _placed(analysis, block, inputs)
    hoisting = Hoisting(block, changing, stored, plan.receiver)
    hoisted = [each for statement in moved for each in hoisting.within(statement)]
    passed = set(walk_scope(hoisted, ()))
    in_use = {name.id for name in names_in(moved) if name not in passed} | {plan.receiver}
    for node in hoisted:
        conversion = plan.conversions[node] = hoisting.conversion(node)
        alike = (
            name
            for other, name in plan.hoisted.items()
            if ast.dump(other) == ast.dump(node) and plan.conversions[other] == conversion
        )
        wishes = _variants([hoisting.name_for(node)])
        free = (name for name in wishes if name not in (*in_use, *plan.hoisted.values()))
        plan.hoisted[node] = next(free) if hoisting.draws(node) else next(chain(alike, free))
        plan.doubts += hoisting.doubts(node)
    for use in inputs:
        if use.id in changing | stored and use.id != plan.receiver and use not in passed:
            plan.parameters.setdefault(use.id, use)
    plan.parameters |= {
        name: node for node, name in plan.hoisted.items() if isinstance(node, ast.expr)
    }
    plan.parameters = dict(sorted(plan.parameters.items(), key=lambda p: _order(block, p[1])))
    inside = set(walk_scope(moved, ()))
    plan.results = liveness.outputs(block.scope, inside, inputs)
    plan.results += [
        name for name in _imported(analysis, block, assigned) if name not in plan.results
    ]
    for name in plan.results:
        if name not in assigned and name not in plan.parameters:
            reason = f"`{name}` is read later, and the step does not always set it"
            raise Held(Cause.UNSET_NAME, reason, module, block.statements[0])
    for use in inputs:
        if use.id in plan.parameters and not _is_set(block, use, inputs):
            raise Held(
                Cause.UNSET_NAME, "it may have no value yet when the step begins", module, use
            )
    for use in names_in(moved):
        if use.id in plan.results and isinstance(module.parent(use), ast.withitem):
            raise Held(Cause.OUTLIVES_TRACE, "it is used after the step", module, use)
    plan.doubts += _check_traces_pay(analysis, plan)
    plan.name = _name(analysis, plan, taken)
    return plan


def _placed(analysis: Analysis, block: Block, inputs: list[ast.Name]) -> tuple[Outline, set[str]]:
    """With the names that it cannot take from around it. It must be defined once for many calls."""
    scope, module, first = block.scope, block.module, block.statements[0]
    loops = [n for n in loops_around(module, first) if isinstance(n, ast.For | ast.While)]
    if isinstance(scope, ast.FunctionDef):
        own = liveness.locals_of(scope)
        receiver = scope.args.args[:1] if isinstance(module.parent(scope), ast.ClassDef) else []
        objects = own - {each.arg for each in receiver}
        is_made_here = any(
            _is_new_for_each_call(analysis, block, block.value(use), bool(loops))
            for use in inputs
            if use.id in objects
        )
        runs_again = any(repeats(analysis, frame) for frame in block.frames)
        is_method = isinstance(module.parent(scope), ast.ClassDef)
        function = block.frames[0].function
        is_bound = is_method and bool(function and not function.binding and scope.args.args)
        if not is_made_here and (is_bound or (runs_again and not is_method)):
            return Outline(block, scope, receiver=scope.args.args[0].arg if is_bound else ""), own
    if not loops or isinstance(scope, ast.ClassDef):
        reason = "the step would be defined, and traced, anew for each call"
        raise Held(Cause.RETRACES, reason, module, first)
    objects = {use.id for use in inputs if isinstance(block.value(use), Instance)}
    lasting = [loop for loop in loops if objects.isdisjoint(liveness.bound_by([loop]))]
    anchor = (lasting or loops[:1])[-1]
    return Outline(block, anchor), liveness.bound_by([anchor])


def _check_traces_pay(analysis: Analysis, plan: Outline) -> Objections:
    """A `def` that runs again and again is traced each time, which only a long loop makes up for."""
    block, module = plan.block, plan.block.module
    if plan.anchor is block.scope:
        return
    if any(runs_in_a_loop(analysis, frame, plan.anchor) for frame in block.frames):
        inner = set(loops_around(module, block.statements[0])) - set(
            loops_around(module, plan.anchor)
        )
        passes = prod(max(1, _passes(block, loop)) for loop in inner)
        if passes < CALLS_PER_TRACE:
            reason = "the step is traced anew each time that this loop starts, so a short loop gets slower"
            yield Objection(Cause.RETRACES, reason, module, plan.anchor)


def _passes(block: Block, loop: ast.AST) -> int:
    """Negative where that is not known."""
    match loop:
        case ast.For(iter=ast.Call(args=bounds) as call) if (
            callee_name(block.frames[0], call) == "builtins.range"
        ):
            return range_length([block.value(bound) for bound in bounds])
        case ast.For(iter=source):
            return iterate(block.value(source), block.frames[0]).length
    return -1


def _is_new_for_each_call(analysis: Analysis, block: Block, value: Value, has_loop: bool) -> bool:
    """A model for each fold needs a graph of its own, which only a `def` beside its loop gives."""
    for leaf in keras.leaves(value):
        if has_role(leaf, Role.VARIABLE) and leaf.site in set(ast.walk(block.scope)):
            return True
        if isinstance(leaf, Instance):
            is_made_again = repeats(analysis, leaf.home) or any(
                loops_around(leaf.home.module, leaf.site)
            )
            if leaf.home in block.frames or (
                has_loop and (is_made_again or isinstance(value, Either))
            ):
                return True
    return False


def _order(block: Block, argument: ast.expr) -> tuple[int, ...]:
    """Names come in the order in which they were last bound, and other arguments after them."""
    start, name = position(block.statements[0]), getattr(argument, "id", "")
    bindings = (
        position(node)
        for node in walk_scope(ast.iter_child_nodes(block.scope))
        if (getattr(node, "arg", None) == name and isinstance(node, ast.arg))
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
    )  # fmt: skip
    heads = [
        n.target for n in block.module.ancestors(block.statements[0]) if isinstance(n, ast.For)
    ]
    in_heads = [position(node) for node in names_in(heads) if node.id == name]
    return max(in_heads or (each for each in bindings if each < start), default=start)


def _variants(wishes: list[str]) -> Iterator[str]:
    yield from (wish for wish in wishes if not (hasattr(builtins, wish) or iskeyword(wish)))
    yield from (f"{wishes[-1]}_{number}" for number in count(2))


def _imported(analysis: Analysis, block: Block, assigned: set[str]) -> list[str]:
    """What a script's loop leaves behind, and another file takes from it."""
    if not isinstance(block.scope, ast.Module):
        return []
    stem = re.escape(block.module.path.stem)
    texts = [m.source.text for m in analysis.project.modules.values() if m is not block.module]
    texts = [text for text in texts if block.module.path.stem in text]
    taken = rf"\b{stem}\.{{0}}\b|from [\w.]*\b{stem} import (\([^)]*|.*)\b{{0}}\b"
    return [n for n in sorted(assigned) if any(re.search(taken.format(n), t) for t in texts)]


def _is_set(block: Block, use: ast.Name, inputs: list[ast.Name]) -> bool:
    """An argument is read at once, where the step may have read it only on later passes."""
    module, first = block.module, block.statements[0]
    plain = (s for s in block.moved() if not isinstance(s, ast.If | ast.For | ast.While | ast.Try))
    always = set(walk_scope(plain, (ast.IfExp, ast.BoolOp, ast.Lambda)))
    if any(other.id == use.id and other in always for other in inputs):
        return True
    assigned = set(module.flow_of(block.scope).parameters)
    liveness.flow_through(block.before, assigned)
    for node in (first, *module.ancestors(first)):
        if node is block.scope:
            break
        if isinstance(node, ast.For):
            assigned |= liveness.bound_by([node.target])
        if isinstance(node, ast.stmt):
            siblings = block_of(module.parent(node) or node, node)
            liveness.flow_through(siblings[: siblings.index(node)], assigned)
    return use.id in assigned


def _name(analysis: Analysis, plan: Outline, taken: Container[str]) -> str:
    """`train_step`, or after what it trains where the code around it has several tapes."""
    block = plan.block
    calls = [n for n in walk_scope(block.moved()) if isinstance(n, ast.Call)]
    gradients = [call for call in calls if getattr(call.func, "attr", "") == "gradient"]
    sources = [call.args[1] for call in gradients if len(call.args) > 1]
    owners = {last_word(each.value) for each in sources if isinstance(each, ast.Attribute)} - {""}
    wishes = [f"train_{owner.strip('_')}" for owner in owners if len(owners) == 1]
    tapes = [
        n
        for n in ast.walk(block.scope)
        if isinstance(n, ast.With) and "Tape" in ast.dump(n.items[0])
    ]
    made = [c for f in block.frames for _, c in f.callees if c.traced and tapes_of(c)]  # just now
    is_alone = set(tapes) <= set(walk_scope(block.statements)) and not made
    wishes = [*["train_step"] * is_alone, *wishes, "train_step", "update_weights"]
    if not any(updates_variables(block, statement) for statement in block.statements):
        wishes = [
            "gradient_step",
            *(f"{owner.strip('_')}_gradients" for owner in owners if len(owners) == 1),
            "compute_gradients",
        ]
    modules = [block.module]
    if plan.receiver:  # a subclass in any file could override it, and Keras has a `train_step`
        wishes, modules = [f"_{wish}" for wish in wishes], list(analysis.project.modules.values())
    home = block.module.parent(plan.anchor) if plan.receiver else None

    def is_taken(name: str) -> bool:
        spelt = re.compile(rf"\b{name}\b")
        if isinstance(home, ast.ClassDef) and not home.bases:
            inherits = re.compile(rf"class \w+\([^)]*\b{home.name}\b")
            if not any(inherits.search(module.source.text) for module in modules):
                return bool(spelt.search(block.module.source.segment(home)))
        return name in taken or any(spelt.search(module.source.text) for module in modules)

    return next(name for name in _variants(wishes) if not is_taken(name))


def write(w: Writer, plan: Outline) -> None:
    block, source = plan.block, w.source
    first, last = block.statements[0], block.statements[-1]
    start, end = _lines_of(w, first, last)
    alone = (first, last, *block.before, *block.after)
    if MARKED.search(source.text[start:end]) or not all(map(w.edit.style.has_line_alone, alone)):
        raise Held(Cause.NOT_AT_HAND, "its lines cannot be moved as they are", w.module, first)
    indent, outer = w.edit.indent(first), w.edit.indent(plan.anchor)
    inner = outer + w.edit.style.step
    cuts = [(*source.span(node), name) for node, name in plan.hoisted.items()]
    for statement in (*block.before, *block.after):
        low, high = _lines_of(w, statement, statement)
        cuts.append((low - 1, high, ""))
    body = reindent(spliced(source.text, cuts, start, end), indent, inner)
    arguments = (
        w.fill(template, x=w.text(node))
        if (template := plan.conversions.get(node))
        else w.text(node)
        for node in plan.parameters.values()
    )
    call = f"{plan.name}({', '.join(arguments)})"
    call = f"{plan.receiver}.{call}" if plan.receiver else call
    following = block_of(w.parent(last), last)[-1]
    is_passed_on = (
        isinstance(following, ast.Return)
        and block_of(w.parent(last), last)[-2:] == [last, following]
        and re.sub(r"[()]", "", ast.unparse(following)) == f"return {', '.join(plan.results)}"
        and not w.source.text[end : w.source.span(following)[0]].strip()
    )
    if isinstance(last, ast.Return):
        call = f"return {call}"
    elif is_passed_on and not block.after:
        body, call = f"{body}\n{inner}{w.text(following)}", f"return {call}"
        end = w.source.span(following)[1]
    elif results := ", ".join(plan.results):
        body, call = f"{body}\n{inner}return {results}", f"{results} = {call}"

    def left(statements: list[ast.stmt]) -> list[str]:
        spans = ((each, _lines_of(w, each, each)) for each in statements)
        return [reindent(source.text[a:b], w.edit.indent(each), indent) for each, (a, b) in spans]

    if block.after and isinstance(last, ast.Return):
        raise Held(Cause.LEAVES_EARLY, "it leaves before the bookkeeping is done", w.module, last)
    parameters = ", ".join(filter(None, (plan.receiver, *plan.parameters)))
    _insert(w, plan.anchor, f"{outer}def {plan.name}({parameters}):\n{body}\n")
    w.edit.add(start, end, "\n".join([*left(block.before), indent + call, *left(block.after)]))


def _first_line(w: Writer, statement: ast.stmt) -> int:
    """With the comments just above it."""
    line, lines, indent = first_line(statement), w.source.lines, w.edit.indent(statement)
    siblings = block_of(w.parent(statement), statement)
    earlier = [each.end_lineno or 0 for each in siblings[: siblings.index(statement)]]
    while line - 1 > max(earlier, default=1) and lines[line - 2].startswith(f"{indent}#"):
        if CELL_MARK.match(lines[line - 2] + "\n") or "graphsafe:" in lines[line - 2]:
            break
        line -= 1
    return line


def _lines_of(w: Writer, first: ast.stmt, last: ast.stmt) -> tuple[int, int]:
    starts = w.source.line_starts
    return starts[_first_line(w, first) - 1], starts[last.end_lineno or last.lineno] - 1


def _insert(w: Writer, anchor: ast.stmt, text: str) -> None:
    line, lines = _first_line(w, anchor), w.source.lines
    above = lines[line - 2] if line > 1 else ""
    gap = "\n" * (1 if w.edit.indent(anchor) else 2)
    siblings = block_of(w.parent(anchor), anchor)
    is_first = siblings[0] is anchor or line == 1 or CELL_MARK.match(above + "\n")
    blank = sum(1 for _ in _blank_lines(lines[: line - 1]))
    offset = w.source.line_starts[line - 1]
    w.edit.add(offset, offset, ("" if is_first else gap[blank:]) + text + gap)


def _blank_lines(lines: list[str]) -> Iterator[str]:
    for line in reversed(lines):
        if line.strip():
            return
        yield line
