"""The tables of tracers say what TensorFlow and Keras really do."""

import re
import runpy

import pytest
import tensorflow as tf

from analysis.ways_to_trace import HEADER, PROGRAMS
from support import findings

KERAS = 2 if tf.keras.__name__.startswith("keras.api._v2") else 3
# One fault that any graph has, and one that only a graph without AutoGraph has.
FAULTY_PROBE = """\
def {name}(x, *rest, **options):
    tf.ones(1).numpy()
    if tf.ones(()) > 0:
        tf.ones(1)
    return x
"""
# AutoGraph runs a converted function from a file of its own.
RECORDING_PROBE = """\
def {name}(x, *rest, **options):
    def inner():
        pass
    note("{name}", inner)
    return x
"""


def with_probes(program, probe):
    names = dict.fromkeys(re.findall(r"\bat_\w+", program))
    return HEADER + "".join(probe.format(name=name) for name in names) + program


def observed(program, path):
    """For each probe that a graph ran, whether AutoGraph always converted it."""
    converted = {}

    @tf.autograph.experimental.do_not_convert
    def note(name, inner):
        if not tf.executing_eagerly():
            is_converted = "autograph_generated" in inner.__code__.co_filename
            converted[name] = converted.get(name, True) and is_converted

    path.write_text(with_probes(program, RECORDING_PROBE))
    runpy.run_path(str(path), {"note": note})
    return converted


def predicted(program):
    found = findings({"a.py": with_probes(program, FAULTY_PROBE)}, keras=KERAS)
    unconverted = {each.function for each in found if each.rule.endswith("no-autograph")}
    traced = {each.function for each in found if each.rule == "numpy-on-tensor"}
    return {name: name not in unconverted for name in traced}


@pytest.mark.parametrize("name", PROGRAMS[KERAS])
def test_what_is_traced_and_converted(name, tmp_path):
    program = PROGRAMS[KERAS][name]
    assert predicted(program) == observed(program, tmp_path / "program.py")
