"""Compose a whole program from a seed."""

from dataclasses import dataclass

from differential import traps
from differential.draft import MATRIX, VECTOR, Draft, indented
from differential.hosts import HOSTS
from differential.statements import statement, validation
from differential.values import edge_input, missing_key_input, ordinary_input

_IMPORTS = {
    "collections": "import collections",
    "itertools": "import itertools",
    "operator": "import operator",
    "types": "import types",
    "keras": "import keras",
    "np": "import numpy as np",
    "tf": "import tensorflow as tf",
}


@dataclass(frozen=True)
class Program:
    host: str
    traps: tuple
    text: str
    entries: tuple  # functions without parameters, to be called in this order


def _body(draft, host):
    if host == "filter":  # it returns only its verdict, so any other value would be dead
        return validation(draft) if draft.chance(0.3) else []
    forms = [statement] * draft.pick([0, 1, 1] if draft.traps else [1, 1, 2, 3])
    forms += [traps.STATEMENTS[trap] for trap in draft.traps if trap in traps.STATEMENTS]
    draft.random.shuffle(forms)
    lines = [line for form in forms for line in form(draft)]
    while len(draft.variables) == len(draft.parameters):
        lines += statement(draft)
    return lines


def _inputs(draft):
    """The inputs of each entry. An error ends an entry, so an edge has one of its own."""
    ordinary = [ordinary_input(draft, 3) for _ in range(3)]
    if "handler" in draft.traps:
        ordinary.insert(2, missing_key_input(draft))
    edges = [[missing_key_input(draft)]] * ("guard" in draft.traps)
    edges += [[edge_input(draft)] for _ in range(4 * ("edge" in draft.traps))]
    return [ordinary, *edges]


def generate(seed):
    draft = Draft(seed)
    host = draft.pick([*HOSTS, "function", "function", "map", "layer", "py_function"])
    if host == "numpy_function":
        draft.kind = "array"
    types = draft.real(MATRIX), draft.whole(VECTOR), draft.whole()
    draft.variables += zip(draft.parameters, types, strict=True)
    drive = HOSTS[host](draft, _body(draft, host))

    lines, entries = list(draft.definitions), []
    for inputs in _inputs(draft):
        entries.append(draft.name())
        returned = f"return {', '.join(['results', *draft.observed])}"
        lines += [
            "",
            f"def {entries[-1]}():",
            *indented(["results = []", *drive(inputs), returned]),
        ]
    code = "\n".join(lines)
    imports = [line for module, line in _IMPORTS.items() if f"{module}." in code]
    return Program(host, tuple(draft.traps), "\n".join([*imports, "", code, ""]), tuple(entries))
