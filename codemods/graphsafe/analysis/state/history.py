"""Follow one slot through the program, to see which stores reach which reads.

It is reaching definitions, with one summary for each frame. A store that only may run still hides
the earlier ones, so a pair that is found does not rest on a condition that was left undecided.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, TypeVar

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, parts
from graphsafe.analysis.program.flow import stored_names, walk_scope
from graphsafe.analysis.state.calls import INNER, Border, Calls, border_of_statement, called_value
from graphsafe.analysis.state.slots import Access, Act, Slot

Item = TypeVar("Item")
_ENDS_PATH = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class Left(NamedTuple):
    """A store that is still in the slot, and the edge of its graph once that has been crossed."""

    store: Access
    border: Border | None = None


class Pair(NamedTuple):
    store: Access
    read: Access
    border: Border


class Summary(NamedTuple):
    """What a piece of code does to the slot."""

    reads: tuple[Access, ...] = ()  # of what was there before
    left: tuple[Left, ...] = ()
    cycles: tuple[tuple[Access, Access], ...] = ()  # a store, and such a read on its own path
    hides: bool = False  # it may replace what was there before
    makes: bool = False  # the slot's holder is made in it


NOTHING = Summary()
_MAX_KEPT = 8  # of the reads, stores or cycles of one summary


def _few(*groups: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))[:_MAX_KEPT]


def _either(first: Summary, second: Summary) -> Summary:
    return Summary(
        _few(first.reads, second.reads),
        _few(first.left, second.left),
        _few(first.cycles, second.cycles),
        first.hides or second.hides,
        first.makes or second.makes,
    )


class History:
    def __init__(self, slot: Slot, calls: Calls) -> None:
        self.slot, self.calls = slot, calls
        self.leaks: list[Pair] = []  # a read, outside the graph of the store that reaches it
        self.cycles: list[Pair] = []  # a read that the next call or pass should get a store from
        self.inherits: list[bool] = []  # for each trace, whether it reads what was there before
        self._accesses: dict[Frame, dict[ast.AST, list[Access]]] = defaultdict(dict)
        for access in slot.accesses:
            self._accesses[access.frame].setdefault(access.node, []).append(access)
        traced_home = slot.home if slot.home and slot.home.traced else None
        # One frame may serve several traces, and each of those gets a container of its own.
        self.maker = slot.holder if isinstance(slot.holder, Frame) else None
        if slot.is_item:
            self.maker = traced_home
        top = traced_home if traced_home is slot.holder else None
        self.frames = calls.above([*self._accesses, *filter(None, [traced_home])], top)
        self._summaries: dict[Frame, Summary] = {}
        for frame in self.frames:
            self._of_frame(frame)

    def _of_frame(self, frame: Frame) -> Summary:
        if frame not in self._summaries:
            self._summaries[frame] = Summary(hides=True)  # for a call of itself
            self._summaries[frame] = _Walk(self, frame).whole()
        return self._summaries[frame]

    def then(self, first: Summary, second: Summary) -> Summary:
        if first is NOTHING or second is NOTHING:
            return second if first is NOTHING else first
        self.leaks += [
            Pair(store, read, border)
            for store, border in first.left
            if border
            for read in second.reads
        ]
        cycles = [(store, read) for store, _ in second.left for read in first.reads]
        return Summary(
            _few(first.reads, () if first.hides else second.reads),
            _few(second.left, () if second.hides else first.left),
            _few(first.cycles, cycles, () if first.hides else second.cycles),
            first.hides or second.hides,
            first.makes or second.makes,
        )

    def crossing(self, inner: Summary, border: Border | None) -> Summary:
        """What is left of a piece of code outside its own graph."""
        if border is None or inner.makes:
            return inner
        if border not in INNER:
            self.inherits.append(bool(inner.reads))
        own = [store for store, crossed in inner.left if crossed is None]
        if border not in (Border.BRANCH, Border.OP) and not self.slot.is_item:
            self.cycles += [Pair(*cycle, border) for cycle in inner.cycles if cycle[0] in own]
        if border is Border.SUPPOSED_TRACE:
            return Summary(inner.reads, hides=inner.hides)
        left = (Left(store, crossed or border) for store, crossed in inner.left)
        return inner._replace(left=tuple(left))

    def of_call(self, caller: Frame, site: ast.AST, callee: Frame) -> Summary:
        inner, border = self._of_frame(callee), self.calls.border(caller, site, callee)
        is_argument = self.slot.is_item and any(
            isinstance(node, ast.arg) and value is self.slot.holder
            for node, value in callee.facts.items()
        )
        if border and is_argument:  # a graph gets a copy of a container
            return Summary(hides=inner.hides)
        if border is Border.SUPPOSED_TRACE and not isinstance(called_value(caller, site), Instance):
            # A loss is followed at `compile`, but runs later, in the graph of its model.
            return self.crossing(inner, border)._replace(reads=())
        return self.crossing(inner, border)

    def callees_of(self, frame: Frame) -> dict[ast.AST, list[Frame]]:
        callees = defaultdict(list)
        for site, callee in frame.callees:
            if callee in self.frames:
                callees[site].append(callee)
        return callees

    def accesses_in(self, frame: Frame) -> dict[ast.AST, list[Access]]:
        return self._accesses.get(frame, {})


class _Walk:
    """One frame's code in the order in which it runs, but only where it leads to the slot."""

    def __init__(self, history: History, frame: Frame) -> None:
        self.history, self.frame = history, frame
        self.accesses, self.callees = history.accesses_in(frame), history.callees_of(frame)
        self.on_the_way: set[ast.AST] = set()
        for node in (*self.accesses, *self.callees) if frame.facts else ():
            for above in (node, *frame.module.ancestors(node)):
                if above in self.on_the_way or above is frame.node:
                    break
                self.on_the_way.add(above)

    def whole(self) -> Summary:
        if not self.frame.facts:  # it stands for a caller that is out of sight
            return self._in_turn(map(self._own_part, self.callees))
        body = vars(self.frame.node)["body"]
        summary = self._block(body if isinstance(body, list) else [body])
        if self.frame is self.history.maker:
            return self.history.then(Summary(hides=True, makes=True), summary)
        return summary

    def _in_turn(self, summaries: Iterable[Summary]) -> Summary:
        return reduce(self.history.then, summaries, NOTHING)

    def _block(self, statements: list[ast.stmt]) -> Summary:
        done = NOTHING
        for index, node in enumerate(statements):
            if isinstance(node, ast.If) and _ends(node.body) != _ends(node.orelse):
                rest = statements[index + 1 :]
                if any(each in self.on_the_way for each in (node, *rest)):
                    return self.history.then(done, self._if(node, rest))
                break
            done = self.history.then(done, self._node(node))
        return done

    def _if(self, node: ast.If, rest: list[ast.stmt]) -> Summary:
        """`rest` follows the one side that goes on."""
        sides = []
        for body in (node.body, node.orelse):
            side = self._within(node, self._block(body))
            if body and isinstance(body[-1], ast.Raise):
                side = side._replace(left=())
            sides.append(side if _ends(body) else self.history.then(side, self._block(rest)))
        return self.history.then(self._node(node.test), _either(*sides))

    def _node(self, node: ast.AST | None) -> Summary:
        if node is None or node not in self.on_the_way:
            return NOTHING
        then, order = self.history.then, self._in_turn
        match node:
            case ast.If():
                return self._if(node, [])
            case ast.IfExp():
                sides = _either(self._node(node.body), self._node(node.orelse))
                return then(self._node(node.test), sides)
            case ast.For() | ast.While():
                header = node.iter if isinstance(node, ast.For) else node.test
                once = then(self._node(getattr(node, "target", None)), self._block(node.body))
                once = self._within(node, once)
                is_graph = border_of_statement(self.frame, node)
                passes = once if is_graph else then(once, once)
                return order([self._node(header), passes, self._block(node.orelse)])
            case ast.With():
                return then(order(map(self._node, node.items)), self._block(node.body))
            case ast.Try():
                handled = reduce(_either, map(self._node, node.handlers), self._block(node.orelse))
                return order([self._block(node.body), handled, self._block(node.finalbody)])
            case ast.Match():
                cases = (self._block(case.body) for case in node.cases)
                return then(self._node(node.subject), reduce(_either, cases))
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.NamedExpr)):
            children.sort(key=lambda child: child is not node.value)
        children.sort(key=lambda child: not isinstance(child, ast.comprehension))
        return then(order(map(self._node, children)), self._own_part(node))

    def _own_part(self, node: ast.AST) -> Summary:
        history, acts = self.history, {each.act: each for each in self.accesses.get(node, ())}
        steps = [history.of_call(self.frame, node, each) for each in self.callees.get(node, ())]
        if Act.MAKE in acts:
            return history.then(Summary(hides=True, makes=True), self._in_turn(steps))
        if Act.READ in acts:
            steps.append(Summary(reads=(acts[Act.READ],)))
        if store := acts.get(Act.STORE) or acts.get(Act.COUNT):
            steps.append(Summary(left=(Left(store),), hides=True))
        elif Act.RESET in acts:
            steps.append(Summary(hides=True))
        return self._in_turn(steps)

    def _within(self, node: ast.If | ast.For | ast.While, inner: Summary) -> Summary:
        border = border_of_statement(self.frame, node)
        if border is None or not inner.left or self._autograph_sees_change(node):
            return inner
        return self.history.crossing(inner, border)

    def _autograph_sees_change(self, node: ast.If | ast.For | ast.While) -> bool:
        """It passes on what the statement's own text stores under a plain name."""
        slot, facts = self.history.slot, self.frame.facts
        written = list(walk_scope([*node.body, *node.orelse]))
        varying = stored_names([node])
        for target in written:
            if isinstance(getattr(target, "ctx", None), ast.Store) and target in facts:
                held = [facts[target], *parts(facts[target])]
                if slot.holder in held or (target in self.accesses and _is_plain(target, varying)):
                    return True
        return False


def _ends(body: list[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], _ENDS_PATH)


def _is_plain(target: ast.AST, varying: list[str]) -> bool:
    """`a`, `a.b`, `a["b"]`, or `a[b]` where `b` stays as it is."""
    match target:
        case ast.Attribute(value=owner) | ast.Subscript(value=owner, slice=ast.Constant()):
            return _is_plain(owner, varying)
        case ast.Subscript(value=owner, slice=key):
            is_fixed = not any(getattr(part, "id", "") in varying for part in ast.walk(key))
            return is_fixed and _is_plain(key, varying) and _is_plain(owner, varying)
    return isinstance(target, ast.Name)
