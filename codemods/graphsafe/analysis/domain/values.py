"""What an expression can hold.

A value with `origins` is *lifted*: the code as written holds a Python or NumPy value there, and
a fix at one of those origins would put a tensor in its place.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, dataclass_transform

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.shapes import Shape

if TYPE_CHECKING:
    from graphsafe.analysis.domain.frames import Frame
    from graphsafe.analysis.domain.hazards import Event
    from graphsafe.analysis.program.project import Module

Origins = frozenset[ast.AST]
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
NO_ORIGINS: Origins = frozenset()
MISSING: Any = object()


def _new_identity() -> set[object]:
    """Two containers may be one object if their identities overlap."""
    return {object()}


class _Quick(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and each call's key needs it


class Role(_Quick):
    """What a tensor-like value is when the code runs eagerly."""

    TENSOR = "tensor"
    VARIABLE = "variable"
    ARRAY = "NumPy array"
    NUMBER = "Python number"
    TEXT = "str"
    BYTES = "bytes"
    DIM = "static dimension that is None"


class Hint(_Quick):
    NONE = 0
    GRAPH = 1  # computed from a trace's inputs
    TENSORS = 2  # a tensor, or a structure of tensors


class Span(_Quick):
    """What is known of the integers in a tensor."""

    ANY = 0
    INDEX = 1  # small and not negative
    WIDE = 2  # declared or seen to need 64 bits


_Class = TypeVar("_Class")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def _by_identity(cls: type[_Class]) -> type[_Class]:
    """A dataclass that compares by identity, since values are changed in place."""
    return dataclass(cls, slots=True, eq=False, repr=False)


@_by_identity
class Value:
    """The base of all abstract values."""

    origins: Origins = field(default=NO_ORIGINS, kw_only=True)


@_by_identity
class Unknown(Value):
    """A value that the analysis cannot tell. It gives no finding and no safe fix."""

    hint: Hint = Hint.NONE
    shape: Shape = shapes.ANY  # of each tensor that it is or holds


@_by_identity
class Scalar(Value):
    """A Python number, string or None, with its value where that is known."""

    type: str  # int, float, bool, str, bytes, none, or any
    value: Any = MISSING


@_by_identity
class Member(Scalar):
    """A member of an enum."""

    name: str = ""
    is_plain: bool = True  # it is no int or str itself, and so always true


@_by_identity
class Tensor(Value):
    """Anything with a dtype and a shape. Its role says what it is eagerly."""

    dtype: DType
    shape: Shape
    role: Role = Role.TENSOR
    symbolic: bool = False
    span: Span = Span.ANY
    sizes: Shape | None = None  # its contents, where it holds sizes of axes
    sometimes_python: bool = False  # on some path it stays a plain Python value
    site: ast.AST | None = None  # the call that made a variable
    is_fed: bool = False  # its values come from a graph's inputs, so no size made of them is static


@_by_identity
class Seq(Value):
    """A Python list, tuple, set or iterator. `items` is None where only `element` is known."""

    kind: str
    items: list[Value] | None
    element: Value | None = None
    fields: tuple[str, ...] = ()
    home: Frame | None = None
    site: ast.AST | None = None
    depth: int = 0  # how many tensor conditions and loops enclosed its creation
    identity: set[object] = field(default_factory=_new_identity, kw_only=True)


@_by_identity
class Dict(Value):
    """A Python dict. `items` is None where only `key` and `element` are known."""

    items: dict[Any, Value] | None
    key: Value | None = None
    element: Value | None = None
    home: Frame | None = None
    has_factory: bool = False  # a defaultdict or Counter
    missing: Value | None = None  # what the `__missing__` of its class gives for any key
    is_reordered: bool = field(default=False, kw_only=True)  # its keys come in several orders
    identity: set[object] = field(default_factory=_new_identity, kw_only=True)


@_by_identity
class Stack(Value):
    """A Python list that a fix would hold as one stacked tensor."""

    item: Value
    length: int
    symbolic: bool


@_by_identity
class Rows(Value):
    """A range, zip, enumerate or reversed whose length comes from a tensor."""

    kind: str
    item: Value
    length: int
    symbolic: bool


@_by_identity
class StaticShape(Value):
    """`x.shape`, or a list made from it."""

    sizes: Shape
    is_list: bool = False


@_by_identity
class DTypeValue(Value):
    """`x.dtype`."""

    name: DType


@_by_identity
class Spec(Value):
    """A TensorSpec, or a feature description for tf.io.parse_example."""

    dtype: DType
    shape: Shape


@_by_identity
class Slice(Value):
    """The start, stop and step of a slice."""

    parts: tuple[Value, Value, Value]


@_by_identity
class Dataset(Value):
    """A tf.data.Dataset."""

    element: Value
    infinite: bool = False


@_by_identity
class Function(Value):
    """A function or lambda of the project."""

    node: FunctionNode
    closure: Frame
    defaults: dict[str, Value]
    owner: Class | None = None
    binding: str = ""  # staticmethod, classmethod or property
    converted: bool = True  # False under tf.autograph.experimental.do_not_convert
    cached: bool = False
    is_wrapped: bool = False  # by a decorator other than the plain ones
    wrapper: Value | None = None  # what a decorator of the project made of it, which a call runs
    bare: Function | None = None  # what that decorator was given
    is_wrapper: bool = False


@_by_identity
class Partial(Value):
    """A callable with some arguments given, as a bound method has its `self`."""

    function: Value
    args: tuple[Value, ...]
    kwargs: dict[str, Value] = field(default_factory=dict)


@_by_identity
class Wrapped(Value):
    """A tf.function or a py_function. Without `function`, the decorator that makes one."""

    name: str
    function: Value | None
    options: dict[str, Value]
    site: ast.AST
    frame: Frame
    stale_reads: list[Event] = field(default_factory=list)
    is_renewed: bool = False  # its owner has a method that wraps, and so traces, it afresh


@_by_identity
class Class(Value):
    """A class of the project. Its frame holds its members."""

    node: ast.ClassDef
    frame: Frame
    ancestors: list[Class] = field(default_factory=list)
    external_bases: tuple[str, ...] = ()
    is_record: bool = False  # a dataclass


@_by_identity
class Instance(Value):
    """An object of a project class, or of the library class that `external` names."""

    cls: Class | None
    external: str
    home: Frame
    site: ast.AST
    attributes: dict[str, Value] = field(default_factory=dict)
    state: dict[str, Value] = field(default_factory=dict)  # what library models remember


@_by_identity
class Super(Value):
    """`super()`."""

    after: Class
    instance: Value


@_by_identity
class ModuleValue(Value):
    """A module of the project."""

    module: Module


@_by_identity
class Imported(Value):
    """An import that has not been followed yet."""

    importer: Module
    path: str
    level: int = 0
    name: str = ""


@_by_identity
class External(Value):
    """Anything from a library, by its canonical name."""

    name: str


@_by_identity
class Method(Value):
    """A library method, looked up on `receiver`."""

    receiver: Value
    name: str


@_by_identity
class Unseen(Value):
    """A layer of a functional model whose code is out of sight."""

    site: ast.AST
    module: Module


@_by_identity
class Either(Value):
    """One of a few values that have no common form."""

    options: tuple[Value, ...]


UNKNOWN = Unknown()
FROM_GRAPH = Unknown(Hint.GRAPH)
TENSORS = Unknown(Hint.TENSORS)
BATCHES = Unknown(Hint.TENSORS, shapes.ANY_BATCH)
NONE = Scalar("none", None)
TRUE = Scalar("bool", True)
FALSE = Scalar("bool", False)
INT = Scalar("int")
FLOAT = Scalar("float")
BOOL = Scalar("bool")
STR = Scalar("str")
ANY_SCALAR = Scalar("any")
REAL_ROLES = (Role.TENSOR, Role.VARIABLE)
STRING_ROLES = (Role.TEXT, Role.BYTES)
_NO_HINT = Hint.NONE  # Python 3.11 is slow to find a member
_MAY_BE_SYMBOLIC = frozenset({Tensor, Stack, Rows})
_CONTAINERS = frozenset({Seq, Dict})


def constant(value: object) -> Scalar:
    return NONE if value is None else Scalar(type(value).__name__, value)


def known(value: Value | None, default: Any = MISSING) -> Any:
    """Return the Python constant that a value is known to be."""
    return value.value if isinstance(value, Scalar) and value.value is not MISSING else default


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Scalar) and value.type == "none")


def has_role(value: Value | None, *roles: Role) -> TypeGuard[Tensor]:
    return type(value) is Tensor and value.role in roles


def is_real(value: Value | None) -> bool:
    """Is it a tensor when the code runs eagerly?"""
    return type(value) is Tensor and value.role in REAL_ROLES


def is_ragged(value: Value) -> bool:
    return isinstance(value, Instance) and value.external == "tf.RaggedTensor"


def is_symbolic(value: Value) -> bool:
    return type(value) in _MAY_BE_SYMBOLIC and value.symbolic  # type: ignore[attr-defined]


def is_hinted(value: Value) -> bool:
    return type(value) is Unknown and value.hint is not _NO_HINT


def may_stay_python(value: Value) -> bool:
    """Is it a plain Python value on some path, which no fix would change?"""
    return isinstance(value, Tensor) and value.sometimes_python and not value.origins


def role_of(python_type: str) -> Role:
    return {"str": Role.TEXT, "bytes": Role.BYTES}.get(python_type, Role.NUMBER)


def is_graph_valued(value: Value) -> bool:
    """Is it a tensor in a graph, now or once its origins are fixed?"""
    if isinstance(value, Tensor):
        return value.role in REAL_ROLES or value.symbolic or bool(value.origins)
    return isinstance(value, (Stack, Rows))


def parts(value: Value) -> list[Value]:
    """The values directly inside a container."""
    if type(value) is Seq:
        return value.items if value.items is not None else [value.element] if value.element else []
    if type(value) is Dict:
        if value.items is not None:
            return list(value.items.values())
        return [value.element] if value.element else []
    return list(value.options) if type(value) is Either else []


def holds_symbolic(value: Value, depth: int = 3) -> bool:
    if type(value) not in _CONTAINERS:
        return is_symbolic(value)
    return depth > 0 and any(holds_symbolic(part, depth - 1) for part in parts(value)[:8])


def origins_of(*values: Value) -> Origins:
    found = NO_ORIGINS
    for value in values:
        if value.origins:
            found = found | value.origins if found else value.origins
    return found


def sequence(kind: str, items: list[Value], home: Frame | None = None) -> Seq:
    return Seq(kind, items, home=home, origins=origins_of(*items))


def many(kind: str, element: Value, home: Frame | None = None) -> Seq:
    return Seq(kind, None, element, home=home, origins=element.origins)


def as_tensor(value: Value, symbolic: bool) -> Value:
    """Take "a tensor or a structure of tensors" for a tensor, where its use allows nothing else."""
    if isinstance(value, Unknown) and value.hint is Hint.TENSORS:
        return Tensor(dtypes.UNKNOWN, value.shape, symbolic=symbolic, is_fed=value is BATCHES)
    return value


def tensors_like(value: Value) -> Unknown:
    """What a layer makes of it: any tensors, with the same batch size."""
    shape = value.shape if isinstance(value, (Tensor, Unknown)) else shapes.ANY
    return BATCHES if shapes.starts_dynamic(shape) else TENSORS


def opaque(*values: Value) -> Unknown:
    """The result of a call that cannot be seen into. It is judged as a use of its arguments."""
    for value in values:
        if value is not UNKNOWN and (is_hinted(value) or holds_symbolic(value)):
            return FROM_GRAPH
    return UNKNOWN


def unknown_from(*values: Value) -> Unknown:
    """The result of an operation that the analysis does not follow."""
    plain, origins = opaque(*values), origins_of(*values)
    return Unknown(plain.hint, origins=origins) if origins else plain


def text_kind(value: Value) -> str:
    """str or bytes, where Python would tell the two apart."""
    if isinstance(value, Tensor):
        return {Role.TEXT: "str", Role.BYTES: "bytes"}.get(value.role, "")
    return value.type if isinstance(value, Scalar) and value.type in ("str", "bytes") else ""
