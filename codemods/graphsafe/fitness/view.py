"""Read one module's code with what the analysis knows of it, as it would be after a fix."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Frame, Merge
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.joins import join_all, without_none
from graphsafe.analysis.domain.values import (
    NO_ORIGINS,
    UNKNOWN,
    External,
    Origins,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Value,
    as_tensor,
    constant,
    has_role,
    is_graph_valued,
    is_real,
    parts,
)
from graphsafe.analysis.program.flow import Flow, names_in
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.frameworks import Frameworks
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause, Objection, Refusal
from graphsafe.knowledge import registry

_MODELLED = ("tf", "keras", "np", "builtins", "math")
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)


class Width(NamedTuple):
    """The dtypes in which one fix holds the Python ints and floats that become tensors."""

    int: str = "int32"
    float: str = "float32"


class Index:
    """The events of one analysis, by what they are looked up by."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.events: dict[ast.AST, list[Event]] = defaultdict(list)
        self.by_hazard: dict[Hazard, list[Event]] = defaultdict(list)
        self.in_frame: dict[Frame, list[Event]] = defaultdict(list)
        self._note(analysis.events)
        self.scopes: dict[ast.AST, ast.AST] = {}  # of the nodes that have been asked about
        self.flow: Callable[[ast.AST], Flow] = cache(Flow)

    def add(self, events: list[Event]) -> None:
        self.analysis.events += events
        self._note(events)

    def _note(self, events: list[Event]) -> None:
        for event in events:
            self.events[event.node].append(event)
            self.by_hazard[event.hazard].append(event)
            self.in_frame[event.frame].append(event)

    @cached_property
    def frameworks(self) -> Frameworks:
        return Frameworks(self.analysis)


class View:
    """It changes nothing. `group` holds the origins that are supposed to be tensors."""

    def __init__(
        self,
        index: Index,
        module: Module,
        near: ast.AST,
        group: Origins = NO_ORIGINS,
        width: Width | None = None,
    ) -> None:
        self.index, self.analysis = index, index.analysis
        self.module, self.source = module, module.source
        self.near = near  # the statement in question
        self.group, self.width = group, width or Width()
        self._values: dict[ast.AST, Value] = {}

    def parent(self, node: ast.AST) -> ast.AST:
        return self.module.parent(node) or self.module.tree

    def scope_of(self, node: ast.AST, kinds: tuple[type, ...] = SCOPES) -> ast.AST:
        """The function whose frames evaluate a node. Decorators and defaults belong outside."""
        path = [node]
        for above in self.module.ancestors(node):
            if isinstance(above, kinds):
                body = getattr(above, "body", [])
                if (
                    path[-1] is body
                    or (isinstance(body, list) and path[-1] in body)
                    or isinstance(node, ast.arg)
                ):
                    return above
            path.append(above)
        return self.module.tree

    def flow(self, node: ast.AST) -> Flow:
        return self.index.flow(self.scope_of(node, FUNCTIONS))

    def definition(self, name: ast.Name) -> ast.expr | None:
        """The expression that a local name was assigned, where there is just one."""
        store = self.flow(name).only_definition(name)
        match self.parent(store) if store else None:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return value
        return None

    def text(self, node: ast.AST) -> str:
        """A node as it is written, fit to stand alone."""
        if isinstance(node, ast.expr) and self.in_f_string(node):
            return ast.unparse(node)  # before Python 3.12 its position is not reliable
        text = self.source.segment(node)
        if isinstance(node, ast.expr) and "\n" in text and not _parses(text):
            return f"({text})" if _parses(f"({text})") else text
        return text

    def in_f_string(self, node: ast.AST) -> bool:
        within = takewhile(lambda n: not isinstance(n, ast.stmt), self.module.ancestors(node))
        return any(isinstance(above, ast.JoinedStr) for above in within)

    def quoted(self, node: ast.AST) -> str:
        """Name a node in a message."""
        text = " ".join(self.text(node).split())
        line = self.source.locate(vars(node)["lineno"])[1]
        return (
            f"`{text if len(text) <= 48 else text[:45] + '...'}` ({self.module.path.name}:{line})"
        )

    def mentions(self, nodes: Iterable[ast.AST], names: Iterable[str]) -> bool:
        wanted = set(names)
        return any(node.id in wanted for node in names_in(nodes))

    def all_frames(self, node: ast.AST) -> list[Frame]:
        if (scope := self.index.scopes.get(node)) is None:
            scope = self.index.scopes[node] = self.scope_of(node)
        return self.analysis.frames_of.get(scope, [])

    def frames(self, node: ast.AST) -> list[Frame]:
        """The calling contexts that this fix is about."""
        frames = self.all_frames(node)
        return [frame for frame in frames if self.is_involved(frame)] or frames

    def is_involved(self, frame: Frame) -> bool:
        group, events = self.group, self.index.in_frame[frame]
        return not group.isdisjoint(frame.origins) or any(event.node in group for event in events)

    def traced_frames(self, node: ast.AST) -> list[Frame]:
        return [frame for frame in self.frames(node) if frame.traced]

    def has_autograph(self, node: ast.AST) -> bool:
        is_skipped = self.module.is_nested_choice(node)
        return all(frame.mode.autograph and not is_skipped for frame in self.traced_frames(node))

    def under_xla(self, node: ast.AST) -> bool:
        return any(map(self.analysis.is_compiled, self.traced_frames(node)))

    def has_gradients(self, node: ast.AST) -> bool:
        return any(frame.mode.gradients for frame in self.frames(node))

    def value(self, node: ast.AST) -> Value:
        if isinstance(node, ast.Constant):
            return constant(node.value)
        if node not in self._values:
            found = [frame.facts[node] for frame in self.frames(node) if node in frame.facts]
            found = [UNKNOWN if self._is_foreign_data(node, each) else each for each in found]
            self._values[node] = as_tensor(_if_present(join_all(found)), True) if found else UNKNOWN
        return self._values[node]

    def _is_foreign_data(self, node: ast.AST, value: Value) -> bool:
        """A name from a module out of sight that is not called may hold anything."""
        if not isinstance(value, External) or registry.find(value.name).library in _MODELLED:
            return False
        user = self.module.parent(node)
        return not (isinstance(user, ast.Attribute) or getattr(user, "func", None) is node)

    def derivation(self, node: ast.AST, depth: int = 4) -> Iterator[ast.AST]:
        """The parts of an expression, and of the definitions of its local names."""
        for part in ast.walk(node):
            yield part
            if depth and isinstance(part, ast.Name) and (definition := self.definition(part)):
                yield from self.derivation(definition, depth - 1)

    def tensor(self, node: ast.AST) -> Tensor:
        return to_tensor(self.value(node))

    def rank(self, node: ast.AST) -> int | None:
        return shapes.rank(self.tensor(node).shape)

    def was_evaluated(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Constant) or any(
            node in frame.facts for frame in self.frames(node)
        )

    def merges(self, node: ast.AST) -> dict[str, Merge]:
        found: dict[str, list[Merge]] = {}
        for frame in self.traced_frames(node):
            for name, merge in frame.merges.get(node, {}).items():
                found.setdefault(name, []).append(merge)

        def side(values: list[Value | None]) -> Value | None:
            return None if None in values else join_all(value for value in values if value)

        return {
            name: Merge(
                side([m.first for m in each]),
                side([m.second for m in each]),
                join_all(m.merged for m in each),
            )
            for name, each in found.items()
        }

    def callee(self, node: ast.AST) -> str:
        """The library function that a call names."""
        function = self.value(node.func) if isinstance(node, ast.Call) else None
        return function.name if isinstance(function, External) else ""

    def event(self, node: ast.AST, *hazards: Hazard) -> Event | None:
        """What makes a node one of this fix's origins."""
        events = self.index.events.get(node, ()) if node in self.group else ()
        return next((event for event in events if not hazards or event.hazard in hazards), None)

    def holds_lifted(self, value: Value) -> bool:
        return not self.group.isdisjoint(value.origins)

    def lifted(self, *nodes: ast.AST) -> bool:
        """Does this fix turn any of these from a Python or NumPy value into a tensor?"""
        return any(self.holds_lifted(self.value(node)) for node in nodes)

    def is_tensor(self, node: ast.AST) -> bool:
        """Is it a tensor after this fix?"""
        value = without_none(self.value(node))
        if not isinstance(value, Tensor | Stack):
            return False
        return self.holds_lifted(value) or is_real(value) or (value.symbolic and not value.origins)

    def dtype(self, value: Value) -> DType:
        """The dtype in which the new code holds a value."""
        value = without_none(value)
        if isinstance(value, Stack):
            item = value.item
            return self.number_dtype(item.type) if isinstance(item, Scalar) else self.dtype(item)
        if isinstance(value, Seq) and self.holds_lifted(value) and parts(value):
            held = [part for part in parts(value) if is_real(part)] or [
                p for p in parts(value) if is_graph_valued(p)
            ]
            names = [self.dtype(part) for part in held or parts(value)]
            floats = [
                self.number_dtype("float")
                for p in parts(value)
                if isinstance(p, Scalar) and p.type == "float"
            ]
            return max(
                names + floats * (not is_real(held[0]) if held else 1),
                key=lambda name: dtypes.kind(name) == "f",
            )
        if has_role(value, Role.NUMBER, Role.DIM) and self.holds_lifted(value):
            python = dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype))
            return self.number_dtype(python) if python else value.dtype
        return value.dtype if isinstance(value, Tensor) else to_tensor(value).dtype

    def number_dtype(self, python: str) -> DType:
        width = self.width
        return {"int": width.int, "float": width.float}.get(python) or dtypes.TF_DEFAULT.get(
            python, dtypes.UNKNOWN
        )

    def consumers(self, node: ast.AST) -> list[ast.AST]:
        """What uses the value of an expression, directly or through one name."""
        parent = self.parent(node)
        store = node if isinstance(node, ast.Name) else None
        if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name):
            store = parent.targets[0]
        users = (
            [self.parent(reader) for reader in self.flow(node).readers(store)]
            if store
            else [parent]
        )
        return [self.parent(user) if isinstance(user, ast.keyword) else user for user in users]

    def dtype_of(self, node: ast.AST) -> DType:
        return self.dtype(self.value(node))

    def objection(self, cause: Cause, reason: str, node: ast.AST | None = None) -> Objection:
        return Objection(cause, reason, self.module, node or self.near)

    def refusal(self, cause: Cause, reason: str, node: ast.AST | None = None) -> Refusal:
        return Refusal(*self.objection(cause, reason, node))

    def arguments(self, call: ast.Call, parameters: Iterable[str]) -> dict[str, ast.expr]:
        """A call's arguments by parameter name."""
        names = list(parameters)
        if any(isinstance(a, ast.Starred) for a in call.args) or any(
            k.arg is None for k in call.keywords
        ):
            raise self.refusal(
                Cause.NO_GRAPH_FORM, f"the arguments of {self.quoted(call)} are spread with * or **"
            )
        names += [f"argument {n + 1}" for n in range(len(names), len(call.args))]
        return {
            **dict(zip(names, call.args, strict=False)),
            **{k.arg or "": k.value for k in call.keywords},
        }

    def refuse_use(self, node: ast.AST) -> Refusal:
        return self.refusal(
            Cause.USE_HAS_NO_FORM,
            f"the value reaches {self.quoted(node)}, which has no graph form",
            node,
        )


def _if_present(value: Value) -> Value:
    """A tensor that may be None, as a gradient may, is used as the tensor."""
    present = without_none(value)
    return present if is_real(present) else value


def _parses(text: str) -> bool:
    try:
        ast.parse(text, mode="eval")
    except (SyntaxError, ValueError):
        return False
    return True
