"""What a py_function makes of its function's results, and the code that does the same."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Role,
    Seq,
    Value,
    has_role,
    is_none,
    parts,
)
from graphsafe.analysis.domain.world import Sighting
from graphsafe.fitness.region import has_no_value_yet
from graphsafe.lowering.core.casts import spell
from graphsafe.lowering.core.draft import saved
from graphsafe.lowering.core.writer import Writer

PARAMETERS = ("func", "inp", "Tout")


@dataclass
class Output:
    """One result of the function, and what the py_function made of it."""

    value: Value
    dtype: DType
    has_dtype: bool  # it is known to have had that dtype before the fixes, which keep it
    cuts_gradient: bool
    written: str = ""  # a name that gives the dtype, and that its owner may change

    def spelt(self, w: Writer) -> str:
        return self.written or spell(w, self.dtype)

    def adapted(self, w: Writer, text: str) -> str:
        value = self.value
        is_tensor = is_plain_tensor(value)
        if not has_no_value_yet(value) and not is_tensor:
            return w.fill("tf.convert_to_tensor($x, $dtype)", x=text, dtype=self.spelt(w))
        if self.dtype == "string":
            return text if is_tensor else w.fill("tf.convert_to_tensor($x)", x=text)
        has_dtype = self.has_dtype or (is_tensor and getattr(value, "dtype", "") == self.dtype)
        if self.written or not has_dtype:
            text = w.fill("tf.cast($x, $dtype)", x=text, dtype=self.spelt(w))
        return w.fill("tf.stop_gradient($x)", x=text) if self.cuts_gradient else text

    def is_ready(self, w: Writer) -> bool:
        undo = saved(w.draft)
        unchanged = self.adapted(w, "x") == "x"
        undo()
        return unchanged


def is_plain_tensor(value: Value) -> bool:
    return value is TENSORS or (has_role(value, Role.TENSOR) and not value.sometimes_python)


def results_of(sightings: list[Sighting]) -> tuple[list[Value], bool]:
    """What the function returns, and whether that is a sequence."""
    result = join_all(each.result or UNKNOWN for each in sightings)
    if isinstance(result, Seq) and result.items is not None:
        return result.items, True
    return [] if is_none(result) else [result], False


def declared_dtypes(sighting: Sighting) -> list[DType | None]:
    declared = sighting.result_types or UNKNOWN
    is_listed = isinstance(declared, Seq) and declared.items is not None
    return [to_dtype(each) for each in (parts(declared) if is_listed else [declared])]


def outputs_of(
    w: Writer, site: ast.AST, sightings: list[Sighting], have_dtypes: list[bool]
) -> list[Output]:
    assert isinstance(site, ast.Call)
    cuts = any(each.name != "tf.py_function" and each.mode.gradients for each in sightings)
    declared = w.arguments(site, PARAMETERS).get("Tout", site)
    nodes = declared.elts if isinstance(declared, ast.List | ast.Tuple) else [declared]
    names = [""] * len(have_dtypes)
    if len(nodes) == len(names) and not (nodes and isinstance(w.value(nodes[0]), Seq)):
        texts = ("" if node is site else w.text(node) for node in nodes)
        names = ["" if text.endswith(tuple(dtypes.NAMES)) else text for text in texts]
    results, declared_as = results_of(sightings)[0], declared_dtypes(sightings[0])
    return [
        Output(value, dtype or "", has_dtype, cuts and is_float(dtype), name)
        for value, dtype, has_dtype, name in zip(
            results, declared_as, have_dtypes, names, strict=True
        )
    ]


def is_float(declared: DType | None) -> bool:
    return dtypes.kind(declared or dtypes.UNKNOWN) == "f"
