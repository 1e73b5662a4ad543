"""What the public ops need of XLA and of a rank, as `tools/record_needs.py` found it.

A file's first line names the releases. Each other line is `names|facts`, and a fact is
`field=word,word` for a field of `Needs`. Only what both versions of TensorFlow agree on is known.
A name may be a variant of a call, as `tf.image.resize:method=area` and `tf.where:ragged` are.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple


class Needs(NamedTuple):
    """A parameter is written `position:name`, or `:name` if it has no position."""

    kernel: tuple[str, ...] = ()  # those that XLA's registry lacks, where it did refuse the call
    traits: tuple[str, ...] = ()  # `stateful`; `checks` only asserts; `no_jit` for a layer
    constant: tuple[str, ...] = ()  # parameters that XLA must know as it compiles
    rank: tuple[str, ...] = ()  # parameters that cannot be of unknown rank
    keeps: tuple[str, ...] = ()  # where one of these is of unknown rank, so is the result


_NONE = Needs()


def path(keras: int) -> Path:
    return Path(__file__).with_name(f"needs_keras{keras}.txt")


@cache
def rows(keras: int) -> dict[str, str]:
    lines = (line.partition("|") for line in path(keras).read_text("utf-8").splitlines()[1:])
    return {name: row for names, _, row in lines for name in names.split()}


def _parsed(row: str) -> Needs:
    facts = (fact.partition("=") for fact in row.split())
    return Needs(**{field: tuple(words.split(",")) for field, _, words in facts})


@cache
def find(name: str) -> Needs:
    """Keras's own functions and layers go by Keras 3, where Keras 2 has no row for them."""
    new, old = rows(3).get(name), rows(2).get(name)
    if new is None or (old is None and not name.startswith("keras.")):
        return _NONE
    ours, theirs = _parsed(new), _parsed(new if old is None else old)

    def shared(field: str) -> tuple[str, ...]:
        return tuple(word for word in getattr(ours, field) if word in getattr(theirs, field))

    return Needs(
        ours.kernel if theirs.kernel else (),
        ours.traits,
        shared("constant"),
        shared("rank"),
        shared("keeps"),
    )


def place_of(parameter: str) -> tuple[int | None, str]:
    position, _, name = parameter.partition(":")
    return int(position) if position else None, name
