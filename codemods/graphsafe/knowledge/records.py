"""The record of a library callable, and the tables that records are written in.

A table's first line names its columns. A name with `*` stands for a family. In `parameters`, `=x`
is an operand, which shares its dtype with the others, and `!x` must be a Python value. The last
column holds the effect, then any traits, and `field=value` for a field that has no column.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

# `eager` is whatever works only outside a graph, such as reading a variable or a setting.
Effect = Literal["pure", "random", "clock", "mutates", "shows", "files", "eager", "unknown"]
Trait = Literal[
    # Where it runs.
    "op",  # it builds ops, so a graph repeats its effect; any other call runs at trace time
    "host",  # it needs a tensor's value on the host
    "foreign",  # no fix can replace it
    "own_format",  # no TensorFlow op reads or writes its files
    "converted",  # AutoGraph converts it
    "context",  # it serves a `with` in a graph as it does eagerly
    "loop",  # it builds a graph loop
    # What it takes.
    "blind",  # it does not look inside a tensor
    "metadata",  # it looks only at a shape or a type
    "no_tensor",  # it reads its arguments while the graph is built
    "takes_any",  # a tensor will do for any argument
    "needs_rank",  # it cannot be built for a tensor of unknown rank
    "casts",  # it takes an array of any dtype
    "stacks",  # it fails unless the items of a list have one shape
    "has_options",  # more than a name may follow its operands
    "no_booleans",  # its graph form does not take them
    "no_nans",  # its graph form differs for NaN or infinity
    "needs_items",  # its graph form differs for an empty array
    "accumulates",  # it keeps a running result, which float16 may not hold
    "promotes",  # its operands may differ in dtype, as NumPy's may
    "last_axis",  # it joins along the last axis unless it is told another
    "typed_lists",  # every operand promotes as the array that it converts to
    "on_containers",  # it leaves the items of a Python container as they are
    # What it gives.
    "indices",  # integers from 0, which fit in 32 bits
    "keeps_span",  # numbers in the range of its first operand's
    "tensors",  # a tensor or a structure of them, by no known rule
    "pieces",  # a Python list of pieces of its first argument
    "per_item",  # one result for each string
    "view",  # an array that may share the memory of its receiver, or of its first array
    "sized",  # a tensor whose shape is its first argument
    "grows",  # a tensor of another length than its operands
    "no_gradient",  # no gradient passes through it
    "finite_slope",  # its gradient is finite everywhere
    # Methods.
    "adds",  # it puts items into a container
    "removes",  # it takes items out, or moves them
    "reads",  # it hands out a container's items
    "telling",  # only its kind of receiver has a method of this name
    # Where a command departs from the effect.
    "impure_to_fix",  # `fix` will not repeat, move or drop this pure call
]
EFFECTS, TRAITS = frozenset(get_args(Effect)), frozenset(get_args(Trait))
# Keywords that take a Python value in every op that has them.
_STATIC = frozenset({"seed", "name", "dtype", "num", "ksize", "strides", "training", "keepdims"})


class Record(NamedTuple):
    library: str  # or the receiver of a method
    name: str  # within its table; the synonyms of a NumPy function share one
    effect: Effect
    traits: frozenset[str]
    parameters: tuple[str, ...] = ()
    operands: tuple[str, ...] = ()
    static: frozenset[str] = frozenset()
    keywords: Mapping[str, str] = {}  # other spellings of parameters
    operand_dtype: str = ""
    dtype: str = ""  # of the result
    shape: str = ""  # a rule of analysis/domain/shape_rules.py
    fields: str = ""  # of a result that is a named tuple, between commas
    axis: str = ""  # for an op along one axis, the one that it takes by default
    template: str = ""  # the graph form
    family: str = ""  # callables of one family share a model and a lowering

    def has(self, trait: Trait) -> bool:
        return trait in self.traits

    def at_trace_time(self, effect: Effect) -> bool:
        """Does it have this effect once, while the graph is built, and not when that runs?"""
        return self.effect == effect and not self.has("op")

    def is_static(self, parameter: str) -> bool:
        """Must this argument be a Python value in a graph?"""
        return parameter in (self.static if parameter in self.parameters else _STATIC)

    def parameter(self, keyword: str) -> str:
        return keyword if keyword in self.parameters else self.keywords.get(keyword, keyword)

    @property
    def is_pure_to_fix(self) -> bool:
        return self.effect == "pure" and not self.has("impure_to_fix")


def read(
    table: str, prefix: str = "", common: str = "", synonyms: bool = False, **fixed: Any
) -> list[tuple[str, Record]]:
    """Each full name with its record. Every row gets the `common` traits and the `fixed` fields."""
    header, *rows = ([cell.strip() for cell in row.split("|")] for row in table.strip().split("\n"))
    records = []
    for row in rows:
        cells = dict(zip(header, row, strict=True))
        names, signature = cells.pop("names").split(), cells.pop("parameters", "").split()
        effect, *words = cells.pop("traits").split() or [""]
        traits = frozenset(word for word in (*words, *common.split()) if "=" not in word)
        if effect not in EFFECTS or not traits <= TRAITS:
            raise ValueError(f"{prefix}{names[0]} needs an effect, and only known traits")
        fields = fixed | cells | dict(word.split("=") for word in words if "=" in word)
        fields["parameters"] = tuple(word.lstrip("=!") for word in signature)
        fields["operands"] = tuple(word[1:] for word in signature if word[0] == "=")
        fields["static"] = frozenset(word[1:] for word in signature if word[0] == "!")
        fields |= {"effect": effect, "traits": traits}
        for name in names:
            own: dict[str, Any] = {"name": names[0] if synonyms else name} | fields
            records.append((prefix + name, Record((prefix + name).split(".")[0], **own)))
    return records
