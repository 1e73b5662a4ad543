"""Judge each call of a tf.function from eager code."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.hazards import Event, Form, Hazard, Witness
from graphsafe.analysis.domain.values import (
    Function,
    Instance,
    Partial,
    Role,
    Value,
    Wrapped,
    has_role,
    is_hinted,
    is_none,
)
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.retracing import renewal
from graphsafe.analysis.retracing.loops import TOO_OFTEN, Loops, length, loops_above
from graphsafe.analysis.retracing.numbers import Numbers, item_type, python_type
from graphsafe.analysis.retracing.sizes import Sizes
from graphsafe.analysis.state.calls import Calls
from graphsafe.analysis.state.sources import Place, arguments_by_parameter, only_source

LONG_DATA = 100  # items, each of which becomes ops of its own


def events(calls: Calls) -> Iterator[Event]:
    for entry, traces in calls.traces_entering.items():
        wrappers = {t: t.owner for t in traces if t.kind is TraceKind.FUNCTION}
        for caller, site in calls.callers.get(entry, ()) if wrappers else ():
            owners = {t.site: wrappers[t] for t in caller.traces if t in wrappers}
            is_plain = site in caller.facts and site not in caller.spared and len(owners) == 1
            if is_plain and isinstance(site, ast.Call) and not caller.module.is_test:
                [wrapper] = owners.values()
                if isinstance(wrapper, Wrapped) and not caller.traced:
                    yield from _Call(calls, Place(caller, site), entry, wrapper).events()


def is_relaxed(wrapper: Wrapped) -> bool:
    options = (v for name, v in wrapper.options.items() if "relax" in name or "retracing" in name)
    return any(truth(option) is not False for option in options)


class _Call:
    def __init__(self, calls: Calls, call: Place, entry: Frame, wrapper: Wrapped) -> None:
        self.calls, self.call, self.entry, self.wrapper = calls, call, entry, wrapper
        self.name: str = getattr(entry.node, "name", "lambda")
        self.made = Place(wrapper.frame, wrapper.site)
        self.arguments = {p: call.at(a) for p, a in arguments_by_parameter(call).items()}

    def events(self) -> Iterator[Event]:
        options = self.wrapper.options
        is_free = is_none(options.get("input_signature")) and "**" not in options
        if is_free:
            yield from self._unrolled()
        is_only_traced = getattr(getattr(self.call.node, "func", None), "attr", "")
        above = loops_above(self.call, self.calls)
        if is_only_traced == "get_concrete_function" or not above:
            return
        making = loops_above(self.made, self.calls)
        yield from self._remade(above & making)
        receiver = next(iter(self.entry.facts.values()), None)
        if isinstance(receiver, Instance):  # each object has a tf.function of its own
            making |= loops_above(Place(receiver.home, receiver.site), self.calls)
        loops = Loops(self.calls, above - making)
        if is_free and loops.runs(self.call) >= TOO_OFTEN:
            for parameter, argument in self.arguments.items():
                if form := self._change(argument, loops):
                    yield self._event(Hazard.CHANGING_ARGUMENT, parameter, form)

    def _event(self, hazard: Hazard, parameter: ast.arg, form: Form) -> Event:
        frame, node = self.arguments[parameter]
        witness = Witness(parameter, self.entry)
        return Event(hazard, node, frame, (self.wrapper,), form, self.name, witness=witness)

    def _change(self, argument: Place, loops: Loops) -> Form | None:
        value = argument.value
        if python_type(value) or item_type(value):
            counts = Numbers(loops).count(argument), Sizes(loops).count(argument)
            return Form.PLAIN if max(counts) >= TOO_OFTEN else None
        if isinstance(value, (Function, Partial)):
            made = new_function(argument, self.calls)
            return Form.IDENTITY if made and loops.runs(made) >= TOO_OFTEN else None
        if _may_be_array(value) and not is_relaxed(self.wrapper):
            sizes = Sizes(loops)
            if sizes.count(argument) >= TOO_OFTEN:
                is_told = shapes.is_known(getattr(value, "shape", shapes.ANY))
                return Form.LOOP if sizes.has_growth else None if is_told else Form.SHAPE
        return None

    def _unrolled(self) -> Iterator[Event]:
        entry = self.entry
        for parameter, argument in self.arguments.items():
            if item_type(argument.value) and (length(argument, self.calls) or 0) >= LONG_DATA:
                flow = entry.module.flow_of(entry.node)
                reads = [] if flow.stores(parameter.arg) else flow.loads(parameter.arg)
                if any(isinstance(entry.module.parent(read), ast.For) for read in reads):
                    yield self._event(Hazard.UNROLLED_DATA, parameter, Form.PLAIN)

    def _remade(self, loops: set[ast.AST]) -> Iterator[Event]:
        """One for each new model is as it should be, and so is one for each long run of calls."""
        if not loops or self.wrapper.is_renewed:
            return
        calls, made = self.calls, self.made
        loops = loops - renewal.loops_that_reconfigure(_below(self.entry), calls)
        code = made.at(renewal.definition_at(made))
        with_data: set[ast.AST] = set()
        for name in renewal.captured(code):
            changing = renewal.changes_with(name, calls)
            if renewal.is_data(renewal.value_of(name)):
                with_data |= changing
            else:
                loops -= changing
        for argument in self.arguments.values():
            if not (renewal.is_data(argument.value) or is_hinted(argument.value)):
                names = renewal.captured(argument)
                loops = loops.difference(*(renewal.changes_with(name, calls) for name in names))
        inner = loops_above(self.call, calls) - loops_above(made, calls)
        if Loops(calls, inner).runs(self.call) > 1:
            loops -= with_data
        if Loops(calls, loops, is_wary=True).runs(made) >= TOO_OFTEN:
            witness = Witness(self.call.node, self.entry)
            yield Event(Hazard.REMADE, made.node, made.frame, (), name=self.name, witness=witness)


def new_function(argument: Place, calls: Calls) -> Place | None:
    """The lambda, the inner `def` or the `partial` that makes the function which is passed."""
    source, value = only_source(argument, calls), argument.value
    if isinstance(source.node, ast.Lambda) or source.callee == "functools.partial":
        return source
    is_inner = isinstance(value, Function) and value.owner is None
    return Place(value.closure, value.node) if is_inner and isinstance(value, Function) else None


def _may_be_array(value: Value) -> bool:
    return has_role(value, Role.TENSOR, Role.ARRAY) or is_hinted(value)


def _below(entry: Frame) -> list[Frame]:
    frames = [entry]
    for frame in frames:
        frames += {callee for _, callee in frame.callees}.difference(frames)
    return frames
