"""Find the record of a library function or of a method."""

from __future__ import annotations

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from graphsafe.knowledge import keras, methods, numpy, observed, probability, python, tensorflow
from graphsafe.knowledge.records import Record, Trait

FUNCTIONS = dict(
    tensorflow.RECORDS + keras.RECORDS + numpy.RECORDS + python.RECORDS + probability.RECORDS
)
METHODS = dict(methods.RECORDS)
_RECEIVERS = tuple(dict.fromkeys(record.library for record in METHODS.values()))
# What these endings tell in any library, in sight or not.
_ENDINGS: dict[Trait, tuple[str, ...]] = {
    "grows": ("concat", "concatenate", "append", "hstack", "vstack", "boolean_mask"),
    "sized": (".ones", ".zeros", ".fill", ".arange"),
}


def _finder(records: dict[str, Record]) -> Callable[[str], Record | None]:
    """A name's own record wins, and then that of the longest pattern that it fits."""
    patterns = sorted((key for key in records if "*" in key), key=len, reverse=True)
    stems = [(key.replace("[", "*").partition("*")[0], key) for key in patterns]

    def closest(name: str) -> Record | None:
        fits = (
            records[key] for stem, key in stems if name.startswith(stem) and fnmatchcase(name, key)
        )
        return records.get(name) or next(fits, None)

    return closest


_function, _method = _finder(FUNCTIONS), _finder(METHODS)


@cache
def find(name: str) -> Record:
    """The record for a canonical name. Every name has one, if only that of `*`."""
    record = _function(name) or FUNCTIONS["*"]
    if record.effect == "unknown" and (seen := observed.find(name)):
        record = _as_observed(name, record, seen)
    told = {trait for trait, endings in _ENDINGS.items() if name.endswith(endings)}
    return record._replace(library=name.partition(".")[0], traits=record.traits | told)


def _as_observed(name: str, record: Record, seen: observed.Observed) -> Record:
    """The effect that calling it showed. A sample does not show what it can raise, so no fix moves it."""
    if seen.maps_items:
        return record._replace(
            name=re.sub(r"^(tf|keras\.\w+)\.", "", name),
            effect="pure",
            traits=frozenset({"op"}),
            parameters=seen.operands,
            operands=seen.operands,
            dtype=seen.dtypes[0],
            shape="elementwise",
        )
    match seen.effect:
        case "pure" | "checked":
            return record._replace(effect="pure", traits=record.traits | {"op", "impure_to_fix"})
        case "random":
            return record._replace(effect="random", traits=record.traits | {"op"})
        case "eager" if seen.gives_tensors:
            return record._replace(effect="eager", traits=record.traits - {"op"})
    return record


@cache
def is_class(name: str) -> bool:
    """Of TensorFlow's and Keras's names. A few functions have capitals too, such as `losses.MSE`."""
    word = name.rpartition(".")[2]
    return word[:1].isupper() and word not in keras.CAPITAL_FUNCTIONS


def op(name: str) -> Record | None:
    """A TensorFlow or Keras op whose parameters and result are known."""
    record = find(name)
    return record if record.shape and record.has("op") else None


@cache
def method(name: str, *receivers: str) -> Record | None:
    """The method of the first of these receivers that has it, or of any if none is named."""
    found = (_method(f"{receiver}.{name}") for receiver in receivers or _RECEIVERS)
    return next(filter(None, found), None)


def method_has(name: str, trait: Trait, *receivers: str) -> bool:
    record = method(name, *receivers)
    return record is not None and record.has(trait)


def mutates(name: str) -> bool:
    """Does a method of this name change a Python object?"""
    record = method(name)
    return record is not None and record.at_trace_time("mutates")
