"""A Layer subclass that runs one op, and the call of it.

Its options are arguments of `call`, which both versions save with the model, so it needs no config.
"""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from graphsafe.analysis.domain.values import (
    Class,
    Function,
    Instance,
    Partial,
    Role,
    Seq,
    Wrapped,
    has_role,
    is_real,
)
from graphsafe.analysis.keras3.held import Kind, has_tensors
from graphsafe.analysis.keras3.imports import root_of
from graphsafe.analysis.program.flow import last_word, names_in
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.knowledge.keras_versions import PARAMETERS
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3 import versions
from graphsafe.lowering.keras3.short_forms import CodeOf, held
from graphsafe.rewrite.fix import Addition

_RESERVED = ("self", "training", "mask", "kwargs", "args")  # Keras gives these a meaning


class Parameter(NamedTuple):
    name: str
    code: str  # of its argument
    is_input: bool  # it holds nothing but KerasTensors


class OpLayer:
    def __init__(self, w: Writer, node: ast.expr, code: CodeOf) -> None:
        self.w, self.node, self.code = w, node, code
        self.parameters: list[Parameter] = []
        self._whole: dict[ast.AST, Parameter] = {}  # the arguments that are passed as they are

    def call(self) -> str:
        node = self.node
        body = self._call_body(node) if isinstance(node, ast.Call) else self._operator_body(node)
        inputs = [each for each in self.parameters if each.is_input]
        options = [each for each in self.parameters if not each.is_input]
        if not inputs:
            raise self.w.refusal(Cause.NO_GRAPH_FORM, "no layer can take its arguments", node)
        layer = define(self.w, self._word(), [p.name for p in (*inputs, *options)], body, node)
        if isinstance(node, ast.Call) and (text := self._in_place(node, layer, inputs + options)):
            return text
        arguments = [each.code for each in inputs] + [f"{p.name}={p.code}" for p in options]
        return f"{layer}()({', '.join(arguments)})"

    def _word(self) -> str:
        if isinstance(self.node, ast.Call):
            return self.w.callee(self.node).rpartition(".")[2]
        if isinstance(self.node, ast.BinOp):
            return type(self.node.op).__name__
        return "equal" if isinstance(self.node, ast.Compare) else "slice"

    def _in_place(self, call: ast.Call, layer: str, order: list[Parameter]) -> str:
        """Keep the layout and the comments of a call whose arguments stay as they are."""
        w = self.w
        values = [*call.args, *(each.value for each in call.keywords)]
        if [self._whole.get(value) for value in values] != order:
            return ""
        spans = [(*w.source.span(call.func), f"{layer}()")]
        for value in call.args:
            each, (start, end) = self._whole[value], w.source.span(value)
            if (
                w.source.text[end:].lstrip()[:1] == ")"
                and w.source.text[:start].rstrip()[-1] == "("
            ):
                if len(values) > 1:
                    return ""  # it has brackets of its own
            spans.append((start, end, each.code if each.is_input else f"{each.name}={each.code}"))
        for given in call.keywords:
            if self._whole[given.value].name != given.arg:
                return ""
            spans.append((*w.source.span(given.value), self._whole[given.value].code))
        return w.edit.assemble(*w.source.span(call), spans)

    def _call_body(self, call: ast.Call) -> str:
        w, name = self.w, self.w.callee(call)
        w.arguments(call, ())
        if self._is_local(root_of(call.func), call) or not root_of(call.func):
            reason = f"a layer at the top of the file could not name {w.quoted(call.func)}"
            raise w.refusal(Cause.NOT_AT_HAND, reason, call)
        record = registry.find(name)
        names = PARAMETERS.get(name) or record.parameters
        arguments = []
        for index, value in enumerate(call.args):
            if index < len(names):
                self._check_array(value, names[index] in record.operands)
                arguments.append(self._argument(value, names[index]))
            elif _is_literal(value):
                arguments.append(w.text(value))
            else:
                arguments.append(self._argument(value, "x" if not index else _wish(value)))
        for given in call.keywords:
            self._check_array(given.value, given.arg in record.operands)
            arguments.append(f"{given.arg}={self._argument(given.value, given.arg or '')}")
        return f"{w.text(call.func)}({', '.join(arguments)})"

    def _operator_body(self, node: ast.expr) -> str:
        match node:
            case ast.Subscript(value=value, slice=index):
                return f"{self._argument(value, 'x')}[{self._index(index)}]"
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                self._check_array(left, True)
                changes = {left: self._argument(left, "x"), right: self._argument(right, "y")}
                return self.w.edit.splice(node, changes)
        raise self.w.refusal(Cause.NO_GRAPH_FORM, "no layer can take its arguments", node)

    def _index(self, node: ast.expr | None, wish: str = "index") -> str:
        if node is None or _is_literal(node) or self.w.text(node).endswith(".newaxis"):
            return self.w.text(node) if node else ""
        if isinstance(node, ast.Tuple):
            return ", ".join(map(self._index, node.elts))
        if isinstance(node, ast.Slice):
            bounds = self._index(node.lower, "start"), self._index(node.upper, "stop")
            return ":".join((*bounds, *([self._index(node.step, "step")] if node.step else ())))
        return self._argument(node, wish)

    def _argument(self, node: ast.expr, wish: str) -> str:
        """Its code inside the layer. Keras 3 takes no argument that mixes tensors with others."""
        w, holder, value = self.w, held(self.w, node), self.w.value(node)
        if isinstance(node, ast.Lambda) or isinstance(value, Function | Partial | Wrapped | Class):
            return self._function(node)
        if isinstance(value, Instance) or has_role(value, Role.VARIABLE):
            reason = f"{w.quoted(node)} could not be saved as an argument of a layer"
            raise w.refusal(Cause.PYTHON_OBJECT, reason, node)
        if holder and holder.kind is Kind.GROUP and holder.is_mixed:
            return self._mixed(node, wish)
        is_mutable = has_role(value, Role.ARRAY) or isinstance(value, Seq)
        keys = (last_word(node), value, *getattr(value, "identity", ()))
        if is_mutable and not holder and any(map(w.analysis.changes_inside.get, keys)):
            w.doubt(Cause.SHARED_MEMORY, f"a layer keeps {w.quoted(node)} itself, which changes")
        self._whole[node] = self._add(wish, self.code(node), has_tensors(holder))
        return self._whole[node].name

    def _add(self, wish: str, code: str, is_input: bool) -> Parameter:
        taken = {each.name for each in self.parameters} | {*_RESERVED, *keyword.kwlist}
        if isinstance(self.node, ast.Call):
            taken.add(root_of(self.node.func))
        wishes = (wish, f"{wish}_values" if wish == "mask" else wish)
        name = next(n for n in _numbered(*wishes) if n not in taken)
        self.parameters.append(Parameter(name, code, is_input))
        return self.parameters[-1]

    def _mixed(self, node: ast.expr, wish: str) -> str:
        w = self.w
        match node:
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return f"[*{self._argument(left, wish)}, *{self._argument(right, 'rest')}]"
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._display(items, wish)
            case ast.Name() if isinstance(made := w.definition(node), ast.List | ast.Tuple):
                holder = held(w, node)
                if holder and holder.keys and len(holder.keys) == len(made.elts):
                    parts = [
                        w.text(part)
                        if _is_literal(part)
                        else self._add(f"{wish}_{i}", f"{node.id}[{i}]", bool(holder.items[i])).name
                        for i, part in enumerate(made.elts)
                    ]
                    return f"[{', '.join(parts)}]"
        reason = f"{w.quoted(node)} mixes KerasTensors with other values, which no layer takes"
        raise w.refusal(Cause.PYTHON_OBJECT, reason, node)

    def _display(self, items: list[ast.expr], wish: str) -> str:
        """The sizes after a batch size go as one tuple, so that one class serves many calls."""
        w, rest = self.w, items[1:]
        values = [item.value if isinstance(item, ast.Starred) else item for item in items]
        are_sizes = wish == "shape" and not any(held(w, v) or w.is_real(v) for v in values[1:])
        if are_sizes and len(rest) > 1 and values[0] is items[0]:
            batch = self._argument(items[0], "batch")
            sizes = self._add("sizes", f"({', '.join(map(w.text, rest))})", False)
            return f"[{batch}, *{sizes.name}]"
        parts = [
            w.text(item)
            if _is_literal(item)
            else "*" * (item is not value) + self._argument(value, _wish(value, f"{wish}_{index}"))
            for index, (item, value) in enumerate(zip(items, values, strict=True))
        ]
        return f"[{', '.join(parts)}]"

    def _function(self, node: ast.expr) -> str:
        """It stays inside the layer, which gets the local values that it reads."""
        w = self.w
        own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        own |= {name.id for name in names_in([node]) if isinstance(name.ctx, ast.Store)}
        for name in dict.fromkeys(each.id for each in names_in([node]) if each.id not in own):
            homes = [frame.home_of(name) for frame in w.frames(self.node)]
            values = [home.env[name] for home in homes if home]
            is_data = not any(
                isinstance(v, Function | Partial | Wrapped | Class | Instance) for v in values
            )
            if self._is_local(name, self.node) and not is_data:
                reason = f"a layer at the top of the file could not name `{name}`"
                raise w.refusal(Cause.NOT_AT_HAND, reason, node)
            if self._is_local(name, self.node) or any(map(is_real, values)):
                if self._add(name, name, False).name != name:
                    raise w.refusal(Cause.NOT_AT_HAND, f"the layer needs `{name}` twice", node)
        return w.text(node)

    def _is_local(self, name: str, node: ast.AST) -> bool:
        for above in self.w.module.ancestors(node):
            if isinstance(above, ast.ListComp | ast.GeneratorExp | ast.DictComp):
                if any(each.id == name for each in names_in(g.target for g in above.generators)):
                    return True
        homes = (frame.home_of(name) for frame in self.w.frames(node))
        return any(home and not isinstance(home.node, ast.Module) for home in homes)

    def _check_array(self, node: ast.expr, is_operand: bool) -> None:
        """The op converted an array to its tensor's dtype, and a layer converts it beforehand."""
        w = self.w
        is_array = has_role(w.value(node), Role.ARRAY) and not w.holds(node, Seq)
        is_cast = w.dtype_of(node) in ("float32", "float64") and not versions.may_cast(w)
        if is_operand and is_array and not is_cast:
            reason = f"a layer gets {w.quoted(node)} as a tensor of the array's own dtype"
            w.doubt(Cause.DTYPE_UNSEEN, reason)


def define(w: Writer, op: str, parameters: list[str], body: str, node: ast.AST) -> str:
    """The name of a class with this `call`, which is added to the file unless it is there."""
    step, base = w.style.step, versions.spelt(w, "keras.layers.Layer")
    register = versions.spelt(w, "keras.utils.register_keras_serializable")
    package = ".".join(w.module.path.relative_to(w.analysis.project.root).with_suffix("").parts)
    methods = [f"def call(self, {', '.join(parameters)}):", f"{step}return {body}"]
    if versions.may_cast(w):
        start = f"{step}super().__init__(autocast=False, **kwargs)"
        methods = ["def __init__(self, **kwargs):", start, "", *methods]
    members = "\n".join(step + line if line else "" for line in methods)
    line = vars(node)["lineno"]
    # Fixes of one pass share the module's names: a class's text stands for the name that it took.
    taken = w.draft.workshop.names_taken[w.module.tree]
    taken = taken | {name for scope, name in w.draft.names if scope is w.module.tree}
    for name in _class_names(w, op, parameters, node):
        text = f"@{register}({w.literal(package)})\nclass {name}({base}):\n{members}"
        if name in w.style.words or hasattr(builtins, name):
            if _is_defined(w, text, line):
                return name
        elif name not in taken or text in taken:
            w.draft.names += [(w.module.tree, name), (w.module.tree, text)]
            w.draft.additions.append(Addition(w.module.path, text, False, line))
            return name
    raise AssertionError("there is always another name")


def _is_defined(w: Writer, text: str, line: int) -> bool:
    wanted = ast.dump(ast.parse(text).body[0])
    return any(
        each.lineno < line and w.source.sees(line, each.lineno) and ast.dump(each) == wanted
        for each in w.module.tree.body
        if isinstance(each, ast.ClassDef)
    )


def _class_names(w: Writer, op: str, parameters: list[str], node: ast.AST) -> Iterator[str]:
    """The prefix keeps it from taking the name, and so the numbers, of a built-in layer."""
    targets = getattr(w.module.statement_of(node), "targets", [None])
    endings = ("", parameters[-1] * (len(parameters) > 1), last_word(targets[0]))
    return _numbered(*(f"TF{_camel(op)}{_camel(ending)}" for ending in endings))


def _camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def _numbered(*wishes: str) -> Iterator[str]:
    yield from wishes
    yield from (f"{wishes[0]}{number}" for number in count(2))


def _wish(node: ast.expr, default: str = "value") -> str:
    word = last_word(node) if isinstance(node, ast.Name | ast.Attribute) else ""
    return word if re.fullmatch(r"[a-z]\w*", word) else default


def _is_literal(node: ast.AST) -> bool:
    kinds = (ast.Constant, ast.UnaryOp, ast.unaryop, ast.List, ast.Tuple, ast.expr_context)
    return all(isinstance(part, kinds) for part in ast.walk(node))
