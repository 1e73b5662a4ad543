"""Respell the new ops of a function that is written in keras.ops or in the Keras backend."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

import libcst as cst

from graphsafe.inputs.source import Source
from graphsafe.knowledge import registry
from graphsafe.knowledge.names import canonical
from graphsafe.rewrite.style import Style
from graphsafe.rewrite.tidy.places import Original
from graphsafe.rewrite.tidy.trees import Transformer, meaning


class Twin(NamedTuple):
    """An op that does on TensorFlow just what the tf op does, when it is called in this way."""

    name: str
    counts: tuple[int, ...] = (1,)  # of positional arguments
    keywords: tuple[str, ...] = ()


def _alike(names: str, counts: tuple[int, ...] = (1,)) -> dict[str, Twin]:
    return {name: Twin(name, counts) for name in names.split()}


def _reductions(names: str) -> dict[str, Twin]:
    return {f"reduce_{n}": Twin(n, (1, 2), ("axis", "keepdims")) for n in names.split()}


_BOTH = {
    **_alike("abs cos sin tanh exp log square stop_gradient zeros_like ones_like"),
    **_alike("cast reshape", (2,)),
    **_reductions("any all"),
    "stack": Twin("stack", (1, 2), ("axis",)),
}
TWINS = {
    "keras.ops": {
        **_BOTH,
        **_alike("sqrt logical_not"),
        **_alike("logical_and logical_or", (2,)),
        **_alike("cond", (3,)),
    },
    "keras.backend": {
        **_BOTH,
        **_alike("shape round"),
        **_alike("maximum minimum equal not_equal", (2,)),
        **_reductions("sum mean max min"),
    },
}
_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")


class Dialects:
    def __init__(self, source: Source, style: Style) -> None:
        self._source, self._style = source, style
        self._spoken_in = cache(lambda original: self._spoken(original.nodes))
        self._spoken_in_file = cache(lambda source: self._spoken(ast.walk(source.parse())))

    @cached_property
    def _imported(self) -> dict[str, str]:
        found = {}
        for node in self._source.parse().body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name = alias.asname or alias.name.partition(".")[0]
                path = alias.name if alias.asname else name
                found[name] = f"{node.module}.{path}" if isinstance(node, ast.ImportFrom) else path
        return {name: path for name, path in found.items() if not self._style.rebinds(name)}

    def resolved(self, node: ast.AST) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        return canonical(self._imported[first] + dot + rest) if first in self._imported else ""

    def _spoken(self, nodes: Iterable[ast.AST]) -> Counter[tuple[str, str]]:
        """How often each library's ops are called, with the name that it goes by."""
        found: Counter[tuple[str, str]] = Counter()
        for node in nodes:
            match node:
                case ast.Call(func=ast.Attribute(value=owner) as op):
                    name = self.resolved(op)
                    library = "tf" if name.startswith("tf.") else name.rpartition(".")[0]
                    if library in ("tf", *TWINS) and registry.find(name).shape:
                        found[library, ast.unparse(owner)] += 1
        return found

    def respelt(self, suite: cst.IndentedBlock, original: Original) -> cst.IndentedBlock:
        if "keras" not in self._source.text:
            return suite
        spoken = self._spoken_in(original)
        # tf.data needs TensorFlow's own ops, whatever the backend is.
        if not spoken and not any(w in self._style.words for w in ("Dataset", "map", "filter")):
            spoken = self._spoken_in_file(original.source)
        library, name = max(spoken, key=lambda key: (spoken[key], key[0] != "tf"), default=("", ""))
        if library not in TWINS:
            return suite
        respeller = _Respeller(self, TWINS[library], name, original.called, self._style.quote)
        return respeller.applied_to(suite)


class _Respeller(Transformer):
    def __init__(
        self, dialects: Dialects, twins: dict[str, Twin], name: str, own: set[str], quote: str
    ) -> None:
        self.dialects, self.twins, self.name, self.quote = dialects, twins, name, quote
        self.own = own  # the functions that the owner calls here

    def visit_FormattedString(self, node: cst.FormattedString) -> bool:
        return False

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        function, arguments = meaning(updated_node.func), list(updated_node.args)
        twin = self.twins.get(self._tf_name(function))
        keywords = [each.keyword.value for each in arguments if each.keyword]
        if not twin or ast.unparse(function) in self.own or any(each.star for each in arguments):
            return updated_node
        if len(arguments) - len(keywords) not in twin.counts or set(keywords) - set(twin.keywords):
            return updated_node
        if twin.name == "cast" and (dtype := self._tf_name(meaning(arguments[1].value))) in _DTYPES:
            word = cst.SimpleString(f"{self.quote}{dtype}{self.quote}")
            arguments[1] = arguments[1].with_changes(value=word)
        op = cst.parse_expression(f"{self.name}.{twin.name}")
        return updated_node.with_changes(func=op, args=arguments)

    def _tf_name(self, node: ast.AST) -> str:
        name = self.dialects.resolved(node)
        return name.removeprefix("tf.") if name.startswith("tf.") else ""
