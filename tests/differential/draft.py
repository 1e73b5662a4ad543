"""The state of a program while it is generated: its types, names and definitions."""

import contextlib
import random
from typing import NamedTuple

TRAPS = ("alias", "mutation", "effect", "guard", "handler", "edge")
# All vectors of one call have one length. A row has three items, and a matrix is a vector of rows.
SCALAR, VECTOR, ROW, MATRIX = "scalar", "vector", "row", "matrix"


class Type(NamedTuple):
    kind: str  # "tensor", "array", "python", or "loose": a list or a sum that is only returned
    dtype: str
    shape: str = SCALAR

    @property
    def is_float(self):
        return self.dtype.startswith("float")

    def but(self, **changes):
        return self._replace(**changes)


INT, FLOAT, BOOL = Type("python", "int64"), Type("python", "float64"), Type("python", "bool")


def indented(lines):
    return [f"    {line}" for line in lines]


class Draft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.traps = self.random.sample(TRAPS, self.pick([0, 0, 0, 1, 1, 2]))
        # An edge shows only where it meets the right op, so it is the commonest trap.
        if self.traps and "edge" not in self.traps and self.chance(0.35):
            self.traps.append("edge")
        edgy = "edge" in self.traps
        self.floats = self.pick(["float32", "float32", "float64", *["float16"] * edgy])
        self.ints = self.pick(["int32", "int64", *["int64", "uint8"] * edgy])
        self.kind = "tensor"  # what the function's parameters are
        self.parameters = self.name(), self.name(), self.name()
        self.variables = []  # (name, type) in scope, the innermost last
        self.definitions = []  # lines at the module's top level
        self.mutations = []  # lines that the caller runs between two calls
        self.observed = []  # expressions that show the effects so far

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self):
        """The digits keep it from being a keyword, a builtin or a word."""
        letters = "".join(self.random.choices("bcdfghjklmnpqrstvwxz", k=4))
        return f"{letters}{self.random.randrange(10, 100)}"

    def define(self, value):
        name = self.name()
        self.definitions.append(f"{name} = {value}")
        return name

    def real(self, shape=SCALAR):
        return Type(self.kind, self.floats, shape)

    def whole(self, shape=SCALAR):
        return Type(self.kind, self.ints, shape)

    def truth(self):
        return Type(self.kind, "bool")

    def declare(self, type_):
        name = self.name()
        self.variables.append((name, type_))
        return name

    @contextlib.contextmanager
    def block(self):
        """Names declared inside go out of scope at the end."""
        outer = len(self.variables)
        yield
        del self.variables[outer:]
