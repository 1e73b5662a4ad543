"""Write the graph form of expressions, from what the analysis knows of their values."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Frame, Merge
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.joins import join_all, without_none
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    External,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    has_role,
    is_graph_valued,
    is_real,
    known,
    parts,
)
from graphsafe.analysis.program.flow import contains, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.lowering.core.draft import Draft, OtherWidth, Refusal
from graphsafe.lowering.core.editor import Editor
from graphsafe.rewrite import template
from graphsafe.rewrite.blocks import reindent


class Writer(Editor, ABC):
    """One module, under one draft. translate.py supplies the dispatch."""

    def __init__(self, draft: Draft, module: Module, near: ast.AST) -> None:
        super().__init__(draft, module, near)
        self.overrides: dict[ast.AST, str] = {}  # nodes whose code is already decided
        self.coerced: dict[ast.AST, DType] = {}  # nodes that must come out in a given dtype
        self.coerced_like: dict[ast.AST, ast.AST] = {}  # and a tensor that has that dtype
        self.natural: dict[ast.AST, DType] = {}  # dtypes asked of nodes that can make any
        self.before: dict[ast.AST, list[str]] = {}  # statements to add around a statement
        self.after: dict[ast.AST, list[str]] = {}
        self.absorbs: dict[ast.AST, ast.stmt] = {}  # the last statement that a new form includes
        self.appends: dict[
            ast.AST, DType
        ] = {}  # calls that become TensorArray writes, with the dtype
        self.as_comprehension: dict[
            ast.AST, ast.For
        ] = {}  # `items = []` and the loop that fills it
        self.loop_indexes: dict[ast.AST, str] = {}  # loops that run over an index, and its name
        self.left_alone: set[ast.AST] = set()  # `if` statements that the next pass converts
        self.written: dict[ast.AST, str] = {}
        self.prelude: list[str] | None = None  # None where nothing can be hoisted
        self.batched = False  # loop variables stand for all their values at once
        self._values: dict[ast.AST, Value] = {}

    @abstractmethod
    def code(self, node: ast.AST) -> str:
        """The new text of an expression."""

    @abstractmethod
    def statements(self, body: list[ast.stmt]) -> str:
        """The new text of a block, from its first statement to its last."""

    @abstractmethod
    def compound(self, node: ast.stmt, header: Mapping[ast.AST, str]) -> str:
        """The new text of a compound statement, given the changes to its header."""

    @abstractmethod
    def returned(self, node: ast.expr) -> str:
        """The new text of an expression that its function returns."""

    # What the analysis knows

    def all_frames(self, node: ast.AST) -> list[Frame]:
        return self.analysis.frames_of.get(self.scope_of(node), [])

    def frames(self, node: ast.AST) -> list[Frame]:
        """The calling contexts that this fix is about."""
        frames = self.all_frames(node)
        return [frame for frame in frames if self.is_involved(frame)] or frames

    def is_involved(self, frame: Frame) -> bool:
        group, events = self.draft.group, self.draft.workshop.in_frame[frame]
        return not group.isdisjoint(frame.origins) or any(event.node in group for event in events)

    def traced_frames(self, node: ast.AST) -> list[Frame]:
        return [frame for frame in self.frames(node) if frame.traced]

    def has_autograph(self, node: ast.AST) -> bool:
        return all(frame.mode.autograph for frame in self.traced_frames(node))

    def under_xla(self, node: ast.AST) -> bool:
        return any(frame.mode.xla for frame in self.traced_frames(node))

    def has_gradients(self, node: ast.AST) -> bool:
        return any(frame.mode.gradients for frame in self.frames(node))

    def value(self, node: ast.AST) -> Value:
        if isinstance(node, ast.Constant):
            return constant(node.value)
        if node not in self._values:
            found = [frame.facts[node] for frame in self.frames(node) if node in frame.facts]
            self._values[node] = as_tensor(_if_present(join_all(found)), True) if found else UNKNOWN
        return self._values[node]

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
        events = self.draft.workshop.events.get(node, ()) if node in self.draft.group else ()
        return next((event for event in events if not hazards or event.hazard in hazards), None)

    def holds_lifted(self, value: Value) -> bool:
        return not self.draft.group.isdisjoint(value.origins)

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
        width = self.draft.width
        return {"int": width.int, "float": width.float}.get(python) or dtypes.TF_DEFAULT.get(
            python, dtypes.UNKNOWN
        )

    def dtype_of(self, node: ast.AST) -> DType:
        return self.coerced.get(node) or self.dtype(self.value(node))

    def need_float64(self) -> None:
        """Python computes in float64, and the result is about to show that."""
        if self.draft.width.float != "float64" and not self.draft.hazards & {Hazard.RANDOM}:
            raise OtherWidth("a Python float would lose precision")

    def need_int64(self) -> None:
        if self.draft.width.int != "int64":
            raise OtherWidth("a Python int would not fit in 32 bits")

    # Pieces of code

    def spell(self, dtype: DType, peer: ast.AST | None = None) -> str:
        """An expression for a dtype. `peer` is a tensor that has it."""
        if peer is not None and is_real(self.value(peer)) and template.is_simple(self.code(peer)):
            return f"{self.code(peer)}.dtype"
        if dtypes.is_known(dtype):
            return self.fill(f"tf.{dtype}")
        for witness in self._witnesses():
            value = self.value(witness)
            if (
                isinstance(value, Tensor)
                and dtypes.same(self.dtype(value), dtype)
                and self.is_tensor(witness)
                and value.role is not Role.NUMBER
            ):
                return (
                    f"{witness.arg if isinstance(witness, ast.arg) else self.text(witness)}.dtype"
                )
        if peer is not None and self.is_tensor(peer):
            self.overrides[peer] = self.reusable(self.code(peer), "operand")
            return self.fill("$peer.dtype", peer=self.overrides[peer])
        raise Refusal(f"the dtype needed at {self.quoted(self.near)} is not in sight")

    def _witnesses(self) -> Iterator[ast.AST]:
        """Names that are sure to be bound here, to the value that the analysis saw."""
        flow = self.flow(self.near)
        scope = self.scope_of(self.near)
        for node in ast.walk(scope.args) if isinstance(scope, ast.FunctionDef) else ():
            if isinstance(node, ast.arg) and not any(
                s.lineno < vars(self.near)["lineno"] for s in flow.stores(node.arg)
            ):
                yield node
        local = {
            name.id
            for name in flow.names
            if isinstance(name.ctx, ast.Store) and contains(self.near, name)
        }
        local |= {node.arg for node in ast.walk(self.near) if isinstance(node, ast.arg)}
        for node in walk_scope([self.near], ()):
            is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            if (
                is_read
                and template.is_simple(self.text(node))
                and self.text(node).partition(".")[0] not in local
            ):
                yield node
        for name in flow.names:
            is_earlier = isinstance(name.ctx, ast.Store) and name.lineno < vars(self.near)["lineno"]
            statement = self.parent(name)
            if is_earlier and isinstance(statement, ast.Assign) and self.parent(statement) is scope:
                if (
                    not flow.is_rebound_between(name.id, statement.value, self.near)
                    or len(flow.stores(name.id)) == 1
                ):
                    yield name

    def cast(self, text: str, current: DType, wanted: DType, peer: ast.AST | None = None) -> str:
        if dtypes.same(current, wanted):
            return text
        return self.fill("tf.cast($x, $dtype)", x=text, dtype=self.spell(wanted, peer))

    def as_dtype(
        self, node: ast.AST, dtype: DType, peer: ast.AST | None = None, strong: bool = False
    ) -> str:
        """Code for a node in a dtype. A Python number stays one, to adapt itself, unless `strong`."""
        value = without_none(self.value(node))
        is_number = has_role(value, Role.NUMBER, Role.DIM)
        if (
            isinstance(node, ast.List | ast.Tuple)
            and not isinstance(value, Stack)
            and (self.lifted(node) or any(map(self._has_tensor, node.elts)))
        ):
            if any(isinstance(item, ast.Starred) for item in node.elts):
                return self.cast(self.code(node), self.dtype(value), dtype, peer)
            return self.splice(node, {item: self.as_dtype(item, dtype, peer) for item in node.elts})
        if isinstance(value, Scalar | Unknown) or (is_number and not self.is_tensor(node)):
            return self._python_as_dtype(node, value, dtype, peer, strong)
        if isinstance(value, Seq) and not any(map(is_graph_valued, parts(value))):
            is_default = dtypes.same(to_tensor(value).dtype, dtype)
            return (
                self.code(node)
                if is_default
                else self.fill(
                    "tf.constant($x, $dtype)", x=self.code(node), dtype=self.spell(dtype, peer)
                )
            )
        current = self.dtype_of(node)
        is_python_float = (
            (is_number or isinstance(value, Stack))
            and current == "float32"
            and self.holds_lifted(value)
        )
        if (
            is_python_float
            and dtype == "float64"
            and not (isinstance(value, Stack) and is_real(value.item))
        ):
            self.need_float64()
        if (
            self.makes_any_dtype(node)
            and dtypes.kind(dtype) == dtypes.kind(current)
            and dtype in _DRAWN
        ):
            self.natural[node] = dtype
            text = self.code(node)
            return self.cast(text, current, dtype, peer) if self.natural.pop(node, None) else text
        return self.cast(self.code(node), current, dtype, peer)

    def makes_any_dtype(self, node: ast.AST) -> bool:
        """A draw, or a choice between two constants, can be made in the dtype that is wanted."""
        if isinstance(node, ast.Call) and self.callee(node) == "np.where" and len(node.args) == 3:
            return all(
                isinstance(self.value(side), Scalar) for side in node.args[1:]
            ) and self.lifted(node)
        return self.event(node, Hazard.RANDOM) is not None

    def _has_tensor(self, node: ast.AST) -> bool:
        return self.is_tensor(node) or self.lifted(node)

    def _python_as_dtype(
        self, node: ast.AST, value: Value, dtype: DType, peer: ast.AST | None, strong: bool
    ) -> str:
        text, number = self.code(node), known(value, None)
        is_bool = isinstance(value, Scalar) and value.type == "bool"
        if type(number) is int and dtypes.kind(dtype) == "i" and dtypes.is_known(dtype):
            low = 0 if dtypes.is_unsigned(dtype) else -(2 ** (dtypes.bits(dtype) - 1))
            if not low <= number < low + 2 ** dtypes.bits(dtype):
                raise OtherWidth(f"{self.quoted(node)} does not fit in {dtype}")
        if not strong and not (is_bool and dtype != "bool"):
            return text
        if dtypes.same(to_tensor(value).dtype, dtype):
            return text
        if dtype == "float32" and type(number) is int and text.lstrip("-").isdigit():
            return f"{text}.0"
        converts = (
            is_bool
            or isinstance(value, Unknown)
            or (isinstance(value, Tensor) and value.sometimes_python)
        )
        return self.fill(
            f"tf.{'cast' if converts else 'constant'}($x, $dtype)",
            x=text,
            dtype=self.spell(dtype, peer),
        )

    def as_tensor(self, node: ast.AST) -> str:
        """Code for a node that is sure to be a tensor, so that it can be indexed by one."""
        value = self.value(node)
        is_sure = self.is_tensor(node) and not getattr(value, "sometimes_python", False)
        if has_role(value, Role.NUMBER):
            # A loop index or an int() that AutoGraph converts is still a Python number eagerly.
            is_sure = is_sure and isinstance(node, ast.Call | ast.Subscript) and self.lifted(node)
        return (
            self.code(node) if is_sure else self.fill("tf.convert_to_tensor($x)", x=self.code(node))
        )

    def reusable(self, text: str, wish: str) -> str:
        """Code that can be repeated without computing `text` twice, where that can be arranged."""
        if template.is_simple(text):
            return text
        if self.prelude is not None:
            name = self.fresh(wish)
            self.prelude.append(f"{name} = {text}")
            return name
        if any(word in text for word in ("random", "assign", "map_fn", "_map_rows")):
            raise Refusal(f"a value in {self.quoted(self.near)} would be computed twice")
        return text

    @contextmanager
    def inside_lambda(self) -> Iterator[None]:
        """Code written here runs later, or only sometimes, so nothing is hoisted out of it."""
        earlier, self.prelude = self.prelude, None
        try:
            yield
        finally:
            self.prelude = earlier

    @contextmanager
    def attempt(self, *failures: type[Exception]) -> Iterator[None]:
        """Try one form of some code. If it fails, leave no trace of it."""
        checkpoint, hoisted = self.draft.checkpoint(), len(self.prelude or ())
        overrides, written, batched = dict(self.overrides), dict(self.written), self.batched
        try:
            yield
        except OtherWidth:
            raise
        except failures:
            self.draft.roll_back(checkpoint)
            self.overrides, self.written = overrides, written
            if self.prelude:
                del self.prelude[hoisted:]
        finally:
            self.batched = batched

    def nested(self, body: list[ast.stmt], statement: ast.AST) -> str:
        """The new text of a block, moved to the indentation of `statement`."""
        text = self.statements(body)
        if not self.style.starts_line(body[0]):
            return text
        indent = self.indent(body[0])
        for line in reversed(self.source.lines[: body[0].lineno - 1]):
            if not line.lstrip().startswith("#"):
                break
            text = f"{line.strip()}\n{indent}{text}"
        return reindent(indent + text, indent, self.indent(statement)).lstrip()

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

    def arguments(self, call: ast.Call, parameters: Iterable[str]) -> dict[str, ast.expr]:
        """A call's arguments by parameter name."""
        names = list(parameters)
        if any(isinstance(a, ast.Starred) for a in call.args) or any(
            k.arg is None for k in call.keywords
        ):
            raise Refusal(f"the arguments of {self.quoted(call)} are spread with * or **")
        names += [f"argument {n + 1}" for n in range(len(names), len(call.args))]
        return {
            **dict(zip(names, call.args, strict=False)),
            **{k.arg or "": k.value for k in call.keywords},
        }

    def length(self, text: str, axis: int = 0) -> str:
        return self.fill(f"tf.shape($x)[{axis}]", x=text)

    def refuse_use(self, node: ast.AST) -> Refusal:
        return Refusal(
            f"the value reaches {self.quoted(node)}, which has no graph form", (self.module, node)
        )


_DRAWN = ("float32", "float64", "int32", "int64")


def _if_present(value: Value) -> Value:
    """A tensor that may be None, as a gradient may, is used as the tensor."""
    present = without_none(value)
    return present if is_real(present) else value
