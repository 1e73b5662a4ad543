"""What the public ops did when `tools/record_ops.py` called them, under each version of Keras.

A file's first line names the releases. Each other line is `names|parameters|form|facts`, and a fact
is `field=word,word` for a field of `Observed`. Only what both versions agree on is known.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

TENSOR_FORMS = ("tensor", "variable", "sparse", "ragged", "tuple", "list", "sequence", "tensors")
# A tensor may be an argument that is one number or several, or be an item of a list.
_PLACES = ("scalar", "vector", "items")
# It follows a parameter that takes a symbolic tensor only if that folds to a constant.
_UNLESS_CONSTANT = "?"
_EFFECTS = ("pure", "checked", "stateful", "random", "", "eager")  # from the most harmless


class Observed(NamedTuple):
    parameters: tuple[str, ...]  # those after a `*` have no position
    # tensor, variable, sparse or ragged; a tuple of tensors, a list or `sequence` of any number of them, or
    # `tensors` in any structure; a Python type; a layer; or `other`. Empty if it was not called.
    form: str
    # `checked` is pure but for assertions, and `eager` makes variables.
    effect: str = ""
    operands: tuple[str, ...] = ()  # the tensors whose dtype the rules start from
    dtypes: tuple[str, ...] = ()  # for each tensor, in the notation of knowledge/tensorflow.py
    fields: tuple[str, ...] = ()
    shape: str = ""  # a rule that holds where only operands are given, or a reduction's options
    # `composite` takes sparse or ragged tensors, and `mirrors` gives no tensor for a Python value.
    traits: tuple[str, ...] = ()
    unsettled: tuple[str, ...] = ()  # options that may change the form
    retyping: tuple[str, ...] = ()  # options that change the dtype
    # Each parameter and place that takes no symbolic tensor: does it refuse even a constant one?
    refuses: Mapping[tuple[str, str], bool] = {}
    size: tuple[str, ...] = ()  # these take an int32 tensor, and refuse None
    sizes: tuple[str, ...] = ()  # the same for their items
    listed: tuple[str, ...] = ()  # a graph takes no number for a list of one here
    listed_tensor: tuple[str, ...] = ()  # the same for a scalar tensor
    lenient: tuple[str, ...] = ()  # eager code may give a number all the same, in some version
    named: str = ""  # its default name, if a graph does not take None for that

    @property
    def gives_tensors(self) -> bool:
        return self.form in TENSOR_FORMS

    @property
    def maps_items(self) -> bool:
        """Is it a function of each number of its one argument, with a dtype that can be told?"""
        takes_one = self.parameters in (self.operands[:1], (*self.operands[:1], "name"))
        is_typed = {"any", "float", "int", "floatx"}.isdisjoint(self.dtypes)
        return takes_one and is_typed and self.shape == "elementwise" and not self.traits

    @property
    def positional(self) -> tuple[str, ...]:
        return self.parameters[: self.parameters.index("*") if "*" in self.parameters else None]


def path(keras: int) -> Path:
    return Path(__file__).with_name(f"observed_keras{keras}.txt")


@cache
def rows(keras: int) -> dict[str, str]:
    lines = (line.partition("|") for line in path(keras).read_text("utf-8").splitlines()[1:])
    return {name: row for names, _, row in lines for name in names.split()}


def parse(row: str) -> Observed:
    parameters, form, facts = row.split("|")
    fields: dict[str, Any] = {"refuses": {}}
    for field, _, text in (fact.partition("=") for fact in facts.split()):
        if field in _PLACES:
            for word in text.split(","):
                name = word.removesuffix(_UNLESS_CONSTANT)
                fields["refuses"][name, field] = name == word
        else:
            fields[field] = (
                text if field in ("effect", "shape", "named") else tuple(text.split(","))
            )
    return Observed(tuple(parameters.split()), form, **fields)


@cache
def find(name: str) -> Observed | None:
    """What holds under every version that has this op."""
    if not name.startswith(("tf.", "keras.")):
        return None
    found = [parse(row) for keras in (3, 2) if (row := rows(keras).get(name))]
    return agreed(found[0], found[-1]) if found else None


def agreed(new: Observed, old: Observed) -> Observed:
    if new == old:
        return new
    pairs = enumerate(zip(new.positional, old.positional, strict=False))
    alike = next((index for index, (one, other) in pairs if one != other), len(new.positional))
    shared = set(new.parameters) & set(old.parameters)
    parameters = new.parameters
    if alike < len(new.positional):
        parameters = (*parameters[:alike], "*", *(p for p in parameters[alike:] if p != "*"))
    is_alike = (new.form, new.fields, len(new.dtypes)) == (old.form, old.fields, len(old.dtypes))
    has_operands = new.operands == old.operands
    return Observed(
        parameters,
        new.form if is_alike else "other",
        max(new.effect, old.effect, key=_EFFECTS.index),
        new.operands,
        tuple(
            one if one == other and has_operands else "any"
            for one, other in zip(new.dtypes, old.dtypes, strict=False)
        ),
        new.fields,
        new.shape if new.shape == old.shape and has_operands else "",
        tuple({*new.traits, *old.traits} - ({"composite"} if new.traits != old.traits else set())),
        tuple({*new.unsettled, *old.unsettled}),
        tuple({*new.retyping, *old.retyping}),
        {
            key: always and old.refuses.get(key, True)
            for key, always in new.refuses.items()
            if key in old.refuses or key[0] not in shared
        },
        tuple(set(new.size) & set(old.size)),
        tuple(set(new.sizes) & set(old.sizes)),
        tuple(set(new.listed) & set(old.listed)),
        tuple(set(new.listed_tensor) & set(old.listed_tensor)),
        tuple({*new.lenient, *old.lenient}),
        new.named if new.named == old.named else "",
    )
