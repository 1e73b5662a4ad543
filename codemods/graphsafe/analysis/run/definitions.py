"""Function and class definitions, and the instances of classes."""

from __future__ import annotations

import ast
from sys import stdlib_module_names

from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.joins import fingerprint
from graphsafe.analysis.domain.values import (
    FROM_GRAPH,
    UNKNOWN,
    Class,
    External,
    Function,
    FunctionNode,
    Instance,
    Partial,
    Seq,
    Value,
    origins_of,
    parts,
)
from graphsafe.analysis.models import containers, keras
from graphsafe.analysis.python import flags
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.python.scopes import class_member
from graphsafe.analysis.run.decorators import decorate

EXACT_INSTANCES = 6


def define_function(node: FunctionNode, frame: Frame) -> Value:
    world, signature = frame.world, node.args
    defaults = {}
    if signature.defaults or signature.kw_defaults:
        positional = parameters_of(node)
        given = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {p.arg: world.evaluate(default, frame) for p, default in given if default}
    # A method does not see the names of its class body.
    closure = frame.outer if isinstance(frame.node, ast.ClassDef) and frame.outer else frame
    function = Function(node, closure, defaults)
    world.contexts.definitions.append((function, frame, node))
    value: Value = function
    for decorator in reversed(() if isinstance(node, ast.Lambda) else node.decorator_list):
        value = decorate(value, function, decorator, frame)
    return value


def define_class(node: ast.ClassDef, frame: Frame) -> Class:
    world = frame.world
    bases = [world.evaluate(base, frame) for base in node.bases]
    body = Frame(world, frame.module, node, frame, frame.mode)
    cls = Class(node, body)
    inherited = [each for base in bases if isinstance(base, Class) for each in base.ancestors]
    # Keeping the last mention of each ancestor puts a shared base after all its subclasses.
    cls.ancestors = [cls, *list(dict.fromkeys(reversed(inherited)))[::-1]]
    for base in (option for each in bases for option in parts(each) or [each]):
        if isinstance(base, (Class, External)):
            cls.external_bases += base.external_bases if isinstance(base, Class) else (base.name,)
    cls.external_bases = tuple(dict.fromkeys(cls.external_bases))
    cls.is_record = "typing.NamedTuple" in cls.external_bases or any(
        "dataclass" in frame.module.source.segment(decorator) for decorator in node.decorator_list
    )
    first_definition = len(world.contexts.definitions)
    frame.callees[node, body] = None
    world.run(body)
    for value, home, _ in world.contexts.definitions[first_definition:]:
        method = value if home is body and isinstance(value, Function) else None
        while method:
            method.owner, method = cls, method.bare
    if any(map(_is_out_of_sight, bases)):
        cls.external_bases += keras.assumed_base(cls)
    flags.make_members(cls)
    world.contexts.definitions.append((cls, frame, node))
    return cls


def _is_out_of_sight(base: Value) -> bool:
    if isinstance(base, Class):
        return any(_is_out_of_sight(External(name)) for name in base.external_bases)
    if isinstance(base, External):
        library = base.name.partition(".")[0]
        return library not in stdlib_module_names and library not in ("tf", "torch")
    return True


def instantiate(cls: Class, call: Call) -> Value:
    world, frame = call.frame.world, call.frame
    init = class_member(cls, "__init__")
    if cls.is_record and init is None:
        return _record(cls, call)
    if mapping := containers.dict_subclass(cls, call):
        return mapping
    made = world.contexts.frames_of.get(init.node, []) if isinstance(init, Function) else []
    exact = len(made) < EXACT_INSTANCES
    given = [fingerprint(value, exact) for value in call.values()]
    if isinstance(init, Function) and not exact:
        names = tuple(parameter.arg for parameter in parameters_of(init.node)[1:])
        given.append(flags.flags_of(init.node, call.bind(names)))
    key = cls, call.node if exact else None, frame.mode.traced, tuple(call.kwargs), *given
    instance = world.contexts.instances.get(key)
    if instance is None:
        instance = world.contexts.instances[key] = Instance(cls, "", frame, call.node)
    if init:
        world.call(Partial(init, (instance,)), call)
    else:
        initialize_base(instance, call)
    return instance


def initialize_base(instance: Instance, call: Call) -> None:
    """Run the constructor of a library base class."""
    for base in instance.cls.external_bases if instance.cls else ():
        if base.startswith("keras."):
            keras.initialize(instance, base, call)
            return


def _record(cls: Class, call: Call) -> Value:
    """A dataclass or a NamedTuple."""
    fields = [
        statement.target.id
        for ancestor in reversed(cls.ancestors)
        for statement in ancestor.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    if "typing.NamedTuple" in cls.external_bases:
        return named_tuple(fields, call)
    unseen = dict.fromkeys(fields if call.partly_known else (), UNKNOWN)
    return Instance(cls, "", call.frame, call.node, {**unseen, **call.bind(tuple(fields))})


def named_tuple(fields: list[str], call: Call) -> Seq:
    given = call.bind(tuple(fields))
    spread = FROM_GRAPH if call.partly_known and call.frame.mode.traced else UNKNOWN
    items = [given.get(name, spread) for name in fields]
    return Seq("tuple", items, fields=tuple(fields), origins=origins_of(*items))
