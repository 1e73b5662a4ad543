"""Walk one frame's code, with the names that hold KerasTensors."""

from __future__ import annotations

import ast
from functools import reduce
from typing import Protocol

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Class,
    Either,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Role,
    Scalar,
    Seq,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    has_role,
    known,
)
from graphsafe.analysis.keras3 import guards
from graphsafe.analysis.keras3.held import (
    MODEL,
    TENSOR,
    Held,
    Kind,
    contents,
    element,
    has_tensors,
    is_tensor,
    item,
    join,
    listed,
    ops_of,
    some,
    without_ops,
)
from graphsafe.analysis.models.keras import kind_of
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.knowledge import registry
from graphsafe.knowledge.keras_versions import rejects_keras_tensors

Bindings = dict[str, Held | None]
Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp
_ENDS = ("output", "outputs", "input", "inputs")
_MODEL_MAKERS = ("keras.applications.", "keras.models.load_", "keras.saving.load_model")
_SYMBOLIC_FUNCTIONS = ("keras.ops.", "keras.layers.", "keras.activations.", "keras.applications.")
_SAME_ITEMS = ("builtins.list", "builtins.tuple", "builtins.reversed", "tf.nest.flatten")


class Project(Protocol):
    """What the walks of one project share."""

    attributes: dict[Value, Bindings]

    def note(self, node: ast.AST, held: Held) -> None: ...
    def note_op(self, node: ast.AST, frame: Frame, inputs: list[Held | None]) -> Held: ...
    def follow(self, callee: Frame, arguments: Bindings) -> Held | None: ...


def is_source(node: ast.AST, value: Value) -> bool:
    if isinstance(value, External):
        return value.name == "keras.Input" or value.name.startswith(_MODEL_MAKERS)
    return isinstance(node, ast.Attribute) and node.attr in _ENDS


class Walk:
    def __init__(self, project: Project, frame: Frame, env: Bindings) -> None:
        self.project, self.frame, self.env = project, frame, env
        self.result: Held | None = None

    def run(self) -> Held | None:
        node = self.frame.node
        if isinstance(node, ast.Lambda):
            return self.value(node.body)
        self.block(getattr(node, "body", []))
        return self.result

    def fact(self, node: ast.AST) -> Value:
        if isinstance(node, ast.Constant):
            return Scalar(type(node.value).__name__, node.value)
        return self.frame.facts.get(node, UNKNOWN)

    # Statements. Each tells whether the next one may run.

    def block(self, body: list[ast.stmt]) -> bool:
        return all(map(self.statement, body))

    def statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets=targets, value=value):
                held = self.value(value)
                for target in targets:
                    self.assign(target, held)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target=target, value=value):
                sides = self.read(target), self.value(value)
                self.assign(target, self.operator(*sides, self.fact(value)))
            case ast.Expr(value=value):
                self.value(value)
            case ast.Return(value=value):
                self.result = join(self.result, self.value(value) if value else None)
                return False
            case ast.Raise():
                return False
            case ast.If(test=test):
                self.value(test)
                sides_run = guards.sides(test, self.frame, self.env)
                return self.either(
                    [(node.body if holds else node.orelse, env) for holds, env in sides_run]
                )
            case ast.For() | ast.While():
                self.loop(node)
            case ast.With(items=items):
                for each in items:
                    self.assign(each.optional_vars, None)
                return self.block(node.body)
            case ast.Try():
                ways = [node.body + node.orelse, *(handler.body for handler in node.handlers)]
                return self.either([(way + node.finalbody, dict(self.env)) for way in ways])
            case ast.Match(cases=cases):
                return self.either(
                    [(way, dict(self.env)) for way in ([], *(c.body for c in cases))]
                )
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.env[name] = None
        return True

    def either(self, ways: list[tuple[list[ast.stmt], Bindings]]) -> bool:
        ends = []
        for body, self.env in ways:
            if self.block(body):
                ends.append(self.env)
        self.env = {
            name: reduce(join, (end.get(name) for end in ends)) for end in ends for name in end
        }
        return bool(ends)

    def loop(self, node: ast.For | ast.While) -> None:
        source = self.value(node.iter) if isinstance(node, ast.For) else None
        for _ in range(2):  # the second pass gets what the first one made
            before = dict(self.env)
            if isinstance(node, ast.For):
                self.assign(node.target, element(source))
            self.either([(node.body, self.env), ([], before)])

    def assign(self, target: ast.expr | None, held: Held | None) -> None:
        match target:
            case ast.Name(id=name):
                self.env[name] = held
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                is_plain = not any(isinstance(part, ast.Starred) for part in parts)
                for index, part in enumerate(parts):
                    self.assign(part, item(held, index) if is_plain else element(held))
            case ast.Starred(value=inner):
                self.assign(inner, some([held]))
            case ast.Attribute(value=owner, attr=name) if isinstance(self.fact(owner), Instance):
                self.project.attributes[self.fact(owner)][name] = without_ops(held)
            case ast.Subscript(value=owner) if held:
                self.extend(owner, (held,))

    def extend(self, container: ast.expr, items: tuple[Held | None, ...]) -> None:
        earlier = self.read(container)
        if not isinstance(container, ast.Subscript):
            self.assign(container, some([*(contents(earlier) if earlier else ()), *items]))

    # Expressions

    def value(self, node: ast.expr) -> Held | None:
        if node not in self.frame.facts:
            return None
        held, fact = self.read(node), self.fact(node)
        if held is None or isinstance(fact, (Scalar, StaticShape, Function, External)):
            return None
        self.project.note(node, held)
        return held

    def read(self, node: ast.expr) -> Held | None:
        match node:
            case ast.Name(id=name):
                return self.env.get(name)
            case ast.Attribute():
                return self.attribute(node)
            case ast.Call():
                return self.call(node)
            case ast.Subscript():
                return self.subscript(node)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                items, is_counted = self.spread(parts)
                return listed(items) if is_counted else some(items)
            case ast.Dict(keys=keys, values=values):
                named = [key and known(self.fact(key)) for key in keys]
                return listed(map(self.value, values), named)
            case ast.Slice():
                bounds = (node.lower, node.upper, node.step)
                return some(self.value(bound) for bound in bounds if bound)
            case ast.BinOp(left=left, right=right):
                sides = self.value(left), self.value(right)
                if is_tensor(sides[1]) and not sides[0] and has_role(self.fact(left), Role.ARRAY):
                    return self.op(node, list(sides))
                return self.operator(*sides, self.fact(node))
            case ast.UnaryOp(op=op, operand=operand):
                held = self.value(operand)
                return None if isinstance(op, ast.Not) else held
            case ast.Compare():
                return self.comparison(node)
            case ast.BoolOp(values=values):
                return reduce(join, map(self.value, values))
            case ast.IfExp():
                return self.conditional(node)
            case ast.NamedExpr(target=target, value=value):
                self.assign(target, held := self.value(value))
                return held
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self.comprehension(node)
        return None

    def op(self, node: ast.expr, inputs: list[Held | None]) -> Held | None:
        is_expected = node in self.frame.spared and not self.frame.mode.escaped
        return TENSOR if is_expected else self.project.note_op(node, self.frame, inputs)

    def spread(self, nodes: list[ast.expr]) -> tuple[list[Held | None], bool]:
        """The items of a display or of a call, and whether their positions are known."""
        items: list[Held | None] = []
        is_counted = True
        for node in nodes:
            if isinstance(node, ast.Starred):
                held = self.value(node.value)
                items += contents(held)
                is_counted &= held is not None and held.keys is not None
            else:
                items.append(self.value(node))
        return items, is_counted

    def operator(self, left: Held | None, right: Held | None, fact: Value) -> Held | None:
        is_group = any(side and side.kind is Kind.GROUP for side in (left, right))
        if is_group or isinstance(fact, Seq):
            return some([*contents(left), *contents(right)])
        return Held(ops=ops_of(left, right)) if is_tensor(left) or is_tensor(right) else None

    def comparison(self, node: ast.Compare) -> Held | None:
        sides = [self.value(side) for side in (node.left, *node.comparators)]
        is_of_objects = isinstance(node.ops[0], (ast.Is, ast.IsNot, ast.In, ast.NotIn))
        if is_of_objects or not any(map(is_tensor, sides)):
            return None
        if not isinstance(node.ops[0], ast.Eq):
            return Held(ops=ops_of(*sides))
        user = self.frame.module.parent(node)
        is_data = isinstance(user, (ast.Call, ast.keyword, ast.BinOp, ast.Assign))
        is_number = isinstance(other := self.fact(node.comparators[0]), Scalar) and (
            other.type in ("int", "float")
        )
        is_certain = is_number or isinstance(self.fact(node), Tensor)
        return self.op(node, sides) if is_data and is_certain else None

    def conditional(self, node: ast.IfExp) -> Held | None:
        outer, result = self.env, None
        for holds, env in guards.sides(node.test, self.frame, outer):
            self.env = env
            result = join(result, self.value(node.body if holds else node.orelse))
        self.env = outer
        return result

    def comprehension(self, node: Comprehension) -> Held | None:
        outer, self.env = self.env, dict(self.env)
        for generator in node.generators:
            self.assign(generator.target, element(self.value(generator.iter)))
        made = self.value(node.value if isinstance(node, ast.DictComp) else node.elt)
        self.env = outer
        return some([made])

    def attribute(self, node: ast.Attribute) -> Held | None:
        held, owner = self.value(node.value), self.fact(node.value)
        if isinstance(owner, Instance) and node.attr in owner.attributes:
            return self.project.attributes.get(owner, {}).get(node.attr)
        if held == MODEL or kind_of(owner) in ("layer", "model"):
            return (
                TENSOR if node.attr in _ENDS else some([MODEL]) if node.attr == "layers" else None
            )
        if isinstance(owner, Seq) and node.attr in owner.fields:
            return item(held, owner.fields.index(node.attr))
        return None

    def subscript(self, node: ast.Subscript) -> Held | None:
        held, index = self.value(node.value), self.value(node.slice)
        is_slice = isinstance(node.slice, ast.Slice)
        is_one_tensor = isinstance(self.fact(node.value), Tensor)
        # What an unseen model gives may be a dict, and a loop over that gives its keys.
        is_sure = is_one_tensor or not isinstance(self.fact(node.slice), Unknown)
        if has_tensors(index) and (is_tensor(held) or is_one_tensor) and is_sure:
            return self.op(node, [held, index])
        if is_tensor(held):
            return self.op(node, [held]) if is_slice and is_one_tensor else held
        return some(contents(held)) if is_slice else item(held, known(self.fact(node.slice)))

    def call(self, node: ast.Call) -> Held | None:
        function = node.func
        receiver = self.value(function.value) if isinstance(function, ast.Attribute) else None
        if not isinstance(function, (ast.Attribute, ast.Name)):
            self.value(function)
        args, is_counted = self.spread(node.args)
        kwargs = {keyword.arg or "": self.value(keyword.value) for keyword in node.keywords}
        callee = self.fact(function)
        if isinstance(callee, External):
            return self.library_call(callee.name, node, [*args, *kwargs.values()])
        if isinstance(callee, Method) and isinstance(function, ast.Attribute):
            if callee.name == "get_layer":
                return MODEL
            if not isinstance(callee.receiver, Instance):
                return self.container_method(function, receiver, args)
        options = callee.options if isinstance(callee, Either) else (callee,)
        inputs = [*args, *kwargs.values()]
        results = [
            self.project_call(option, node, args if is_counted else [], kwargs)
            if self.is_followed(option)
            else self.layer_call(option, inputs)
            for option in options
        ]
        return reduce(join, results)

    def layer_call(self, callee: Value, inputs: list[Held | None]) -> Held | None:
        """What is out of sight, and is called on a KerasTensor, can only be a layer or use one."""
        is_layer = isinstance(callee, (Instance, Unknown)) or (
            isinstance(callee, Method) and callee.name == "__call__"
        )
        is_layer &= kind_of(callee) in ("", "layer", "model")
        return TENSOR if is_layer and inputs and has_tensors(inputs[0]) else None

    def library_call(self, name: str, node: ast.Call, inputs: list[Held | None]) -> Held | None:
        is_class = registry.is_class(name)
        if name == "keras.Input":
            return TENSOR
        if name.startswith(_MODEL_MAKERS) and (is_class or "load_" in name):
            return MODEL
        if name in _SAME_ITEMS and inputs:
            return inputs[0] if name != "builtins.reversed" else some(contents(inputs[0]))
        if name == "builtins.zip":
            return some([listed(map(element, inputs))])
        if name == "builtins.enumerate" and inputs:
            return some([listed([None, element(inputs[0])])])
        if not any(map(has_tensors, inputs)):
            return None
        if rejects_keras_tensors(name):
            return self.op(node, inputs)
        if name in ("builtins.sum", "builtins.abs"):
            return Held(ops=ops_of(*inputs))
        is_symbolic = name.startswith(_SYMBOLIC_FUNCTIONS) and not is_class
        return TENSOR if is_symbolic and not name.endswith((".shape", ".ndim", ".dtype")) else None

    def container_method(
        self, method: ast.Attribute, receiver: Held | None, args: list[Held | None]
    ) -> Held | None:
        if method.attr in ("append", "insert", "extend") and any(args):
            self.extend(
                method.value, contents(args[-1]) if method.attr == "extend" else (args[-1],)
            )
        if receiver is None or receiver.kind is not Kind.GROUP:
            return None
        match method.attr:
            case "pop" | "reverse" | "sort":
                self.extend(method.value, ())
                return element(receiver) if method.attr == "pop" else None
            case "values" | "copy":
                return some(receiver.items)
            case "items":
                return some([listed([None, element(receiver)])])
        return None

    def is_followed(self, callee: Value) -> bool:
        if isinstance(callee, Partial):
            return self.is_followed(callee.function)
        is_plain_object = isinstance(callee, Instance) and callee.cls and not kind_of(callee)
        return isinstance(callee, (Function, Class)) or bool(
            is_plain_object and self.frames_called(callee, None)
        )

    def frames_called(self, callee: Value, node: ast.Call | None) -> list[Frame]:
        frames = [f for site, f in self.frame.callees if node in (site, None) and not f.traced]
        function = callee.function if isinstance(callee, Partial) else callee
        if isinstance(function, Function) and not function.wrapper:
            # A function with many callers has no frame for each, so those that it has stand in.
            others = self.frame.world.contexts.frames_of.get(function.node, [])
            return [f for f in frames if f.node is function.node] or [
                f for f in others if not f.traced
            ]
        name = "__init__" if isinstance(callee, Class) else "__call__"
        is_object = isinstance(function, (Class, Instance))
        return [f for f in frames if not is_object or getattr(f.node, "name", "") == name]

    def project_call(
        self, callee: Value, node: ast.Call, args: list[Held | None], kwargs: Bindings
    ) -> Held | None:
        bound = len(callee.args) if isinstance(callee, Partial) else 0
        bound += isinstance(getattr(callee, "function", callee), (Class, Instance))
        given: list[Held | None] = [*[None] * bound, *args]
        result = None
        for frame in self.frames_called(callee, node):
            if frame.function:
                function = frame.function.node
                names = [parameter.arg for parameter in parameters_of(function)]
                arguments = dict(zip(names, given, strict=False))
                names += [parameter.arg for parameter in function.args.kwonlyargs]
                arguments |= {name: held for name, held in kwargs.items() if name in names}
                if function.args.vararg:
                    arguments[function.args.vararg.arg] = listed(
                        given[len(parameters_of(function)) :]
                    )
                result = join(result, self.project.follow(frame, arguments))
        return result
