"""The contexts, modes and hazards of small programs."""

import pytest

from analysing import analysed, frames_of
from graphsafe.analysis.domain.hazards import Hazard


def hazards(text, keras=3):
    return [event.hazard for event in analysed(text, keras).events]


def calling(decorator, statement):
    return f"{decorator}\ndef f(x):\n    {statement}\nf(tf.constant([1, 2]))"


def test_a_function_has_a_frame_for_each_context():
    analysis = analysed("""
        def same(x):
            return x
        same(1), same(1), same(tf.constant(1.0))
        tf.function(same)(tf.constant(1.0))
    """)
    number, eager, traced = frames_of(analysis, "same")
    assert [frame.traced for frame in (number, eager, traced)] == [False, False, True]
    assert (number.result.value, eager.result.symbolic, traced.result.symbolic) == (1, False, True)


def test_a_callee_is_traced_through_its_caller():
    analysis = analysed("""
        def inner(x):
            return x
        def outer(x):
            return inner(x)
        tf.data.Dataset.range(3).map(outer)
    """)
    [frame] = frames_of(analysis, "inner")
    assert frame.mode.data and frame.mode.autograph
    assert [step.name for step in analysis.chain(frame)][1:] == ["outer", "inner"]
    assert analysis.entries_above(frame) == set(frames_of(analysis, "outer"))


def test_a_py_function_leaves_the_graph():
    analysis = analysed("""
        def host(x):
            return x.numpy()
        tf.data.Dataset.range(3).map(lambda x: tf.py_function(host, [x], tf.int64))
    """)
    [frame] = frames_of(analysis, "host")
    assert frame.mode.escaped and not frame.traced and not analysis.events


@pytest.mark.parametrize(
    ("statement", "hazard"),
    [
        ("return x.numpy()", Hazard.NUMPY),
        ("return {1: 2}[x[0]]", Hazard.LOOKUP),
        ("return [row for row in x]", Hazard.COMPREHENSION),
        ("a, b = x", Hazard.UNPACK),
        ("assert x[0] > 0", Hazard.ASSERT),
        ("x[0] += 1", Hazard.ASSIGNMENT),
    ],
)
def test_a_hazard_is_reported_only_in_a_graph(statement, hazard):
    assert hazards(calling("@tf.function", statement)) == [hazard]
    assert not hazards(calling("", statement))


def test_a_branch_needs_autograph():
    statement = "return x if x[0] > 0 else -x"
    assert not hazards(calling("@tf.function", statement))
    assert hazards(calling("@tf.function(autograph=False)", statement)) == [Hazard.PYTHON_FLOW]


def test_only_keras_2_converts_a_layer():
    program = """
        class Flip(tf.keras.layers.Layer):
            def call(self, x):
                return x if tf.reduce_sum(x) > 0 else -x
    """
    assert (hazards(program, keras=2), hazards(program, keras=3)) == ([], [Hazard.PYTHON_FLOW])


def test_an_error_that_is_caught_is_no_hazard():
    statement = "try: return x.numpy()\n    except AttributeError: return x"
    assert not hazards(calling("@tf.function", statement))


EITHER_LAYER = """
    class Listed(tf.keras.layers.Layer):
        def call(self, items):
            return items.numpy()
    class Paired(tf.keras.layers.Layer):
        def call(self, first, second=0):
            return first + second
    layer = Listed() if input() else Paired()
    tf.function(lambda x: layer({}))(tf.ones(2))
"""


@pytest.mark.parametrize(("arguments", "is_reached"), [("x", True), ("x, x", False)])
def test_of_two_callees_one_that_cannot_take_the_arguments_is_not_called(arguments, is_reached):
    analysis = analysed(EITHER_LAYER.format(arguments))
    [module] = analysis.project.modules.values()
    frames = analysis.frames_of[module.function_named("Listed.call")]
    callers = [caller for frame in frames for caller, _ in analysis.callers[frame]]
    assert any(caller.traced for caller in callers) == is_reached


def test_tensorflow_is_not_none_in_a_graph():
    text = (
        "if tf is not None and isinstance(x, tf.Tensor):\n        return x\n    return x.tolist()"
    )
    assert hazards(calling("@tf.function", text)) == []
    assert hazards(calling("@tf.function", text.replace("is not", "is"))) != []
