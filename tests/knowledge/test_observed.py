"""The generated records against the installed libraries, and against the written ones."""

import json
import subprocess
import sys

import pytest

from execution import KERAS_VERSION
from graphsafe.knowledge import observed, registry
from support import ROOT

ADVICE = "run `python tools/record_ops.py`"


@pytest.fixture(scope="module")
def fresh():
    """The parameters of every op, and whole rows for a sample: calling them all takes minutes."""
    command = [sys.executable, ROOT / "tools/record_ops.py", "--sample", "50"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def contradictions(recorded, now):
    """What a record says that no longer holds. It says nothing of new parameters."""
    kept = observed.agreed(recorded, now)
    fields = ["positional"]
    if recorded.form and now.form:
        fields += ["form", "effect", "dtypes", "shape", "refuses", "named"]
        for field in ("size", "sizes", "listed", "listed_tensor"):
            yield from (
                f"{field}={p}" for p in getattr(recorded, field) if p not in getattr(now, field)
            )
        doubted = set(recorded.parameters) - {*recorded.unsettled, *recorded.retyping}
        yield from sorted(doubted & {*now.unsettled, *now.retyping})
    yield from (field for field in fields if getattr(kept, field) != getattr(recorded, field))


def test_the_records_are_current(fresh):
    """Another release may add and drop ops, since a name with no record is unknown."""
    recorded, rows = observed.rows(KERAS_VERSION), fresh["rows"]
    assert sum(not row.endswith("||") for row in rows.values()) > 20
    wrong = {
        name: found
        for name in rows.keys() & recorded.keys()
        if (found := list(contradictions(*map(observed.parse, (recorded[name], rows[name])))))
    }
    assert not wrong, ADVICE
    if observed.path(KERAS_VERSION).read_text().startswith(fresh["releases"] + "\n"):
        assert rows.keys() == recorded.keys(), ADVICE
        stale = [
            name for name, row in rows.items() if not recorded[name].startswith(row.rstrip("|"))
        ]
        assert not stale, ADVICE


OLD = "x k name|tensor|effect=pure operands=x dtypes=same scalar=k size=k"


@pytest.mark.parametrize(
    ("row", "found"),
    [
        (OLD.replace("name", "name mode") + " unsettled=mode", []),
        ("x k name||", []),
        (OLD.replace("x k", "x mode k"), ["positional"]),
        (OLD.replace("same", "float32"), ["dtypes"]),
        (OLD.replace("tensor", "list"), ["form"]),
        (OLD.replace("pure", "random"), ["effect"]),
        (OLD.replace(" scalar=k", ""), ["refuses"]),
        (OLD.replace("scalar=k", "scalar=k?"), ["refuses"]),
        (OLD.replace(" size=k", ""), ["size=k"]),
        (OLD + " retyping=k", ["k"]),
    ],
)
def test_a_release_may_add_to_a_record_but_not_contradict_it(row, found):
    assert list(contradictions(observed.parse(OLD), observed.parse(row))) == found


def test_a_written_row_has_the_observed_effect():
    for name, record in registry.FUNCTIONS.items():
        seen = observed.find(name)
        if record.shape and seen and seen.effect in ("pure", "checked", "random"):
            assert (record.effect == "random") == (seen.effect == "random"), name


def test_no_written_row_repeats_a_generated_one():
    repeated = [
        name
        for name, record in registry.FUNCTIONS.items()
        if (seen := observed.find(name)) and seen.maps_items and record.traits == {"op"}
        if record.dtype == seen.dtypes[0]
    ]
    assert repeated == []


@pytest.mark.parametrize(
    ("name", "effect", "is_op"),
    [
        ("tf.sparse.add", "pure", True),
        ("tf.experimental.numpy.random.randn", "random", True),
        ("tf.nn.fractional_max_pool", "random", True),
        ("keras.random.normal", "unknown", True),
        ("keras.backend.update_add", "unknown", True),
        ("keras.backend.ones", "eager", False),
    ],
)
def test_only_what_was_seen_to_be_pure_is_pure(name, effect, is_op):
    record = registry.find(name)
    assert (record.effect, record.has("op")) == (effect, is_op)
