"""Working programs that look like faults, each beside the fault that it looks like."""

import pytest

from support import findings
from verifying import sides

HEADER = "import keras\nimport numpy as np\nimport tensorflow as tf\n"
PAIRS = {
    "a layer that takes Python data": (
        """
class Tokens(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self._convert_input_args = «False→True»

    def call(self, words):
        return np.array(words)

Tokens()([tf.ones(2)])
""",
        "numpy-on-tensor",
    ),
    "a model with a fixed batch": (
        """
class Whole(keras.layers.Layer):
    def call(self, inputs):
        return tf.ones(inputs.shape[0])

x = keras.Input((3,), batch_size=«1→None»)
Whole()(keras.layers.Lambda(lambda v: v[rows])(x))
""",
        "none-dimension",
    ),
    "the dict that an unseen model gives": (
        """
x = keras.Input((3,))
levels = «keras.saving.load_model("a.keras")(x)→x»
heads = [keras.layers.Dense(1)(levels[level]) for level in «levels→[keras.Input((), dtype="int32")]»]
""",
        "keras3-tensor-op",
    ),
    "a variable that a checkpoint holds": (
        """
bias = tf.Variable(1.0)
root = tf.train.Checkpoint(«bias=bias→»)
root.shift = tf.function(lambda x: x + bias, input_signature=[tf.TensorSpec([])])
tf.saved_model.save(root, "shift")
""",
        "export-untracked",
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_fault_is_reported(name):
    text, rule = PAIRS[name]
    working, faulty = sides(HEADER + text)
    assert [finding.rule for finding in findings({"program.py": working}, keras=3)] == []
    assert [finding.rule for finding in findings({"program.py": faulty}, keras=3)] == [rule]


def test_an_array_that_changes_after_an_op_read_it_is_not_safe_to_give_a_layer():
    text = f"{HEADER}mask = np.ones(3, 'float32')\ntf.multiply(keras.Input((3,)), mask)\n"
    (still,), (changed,) = (findings({"a.py": text + end}) for end in ("", "mask[0] = 0\n"))
    assert (still.fix, changed.fix) == ("safe", "unsafe")


def test_a_change_through_another_name_counts_too():
    text = f"{HEADER}mask = np.ones(3, 'float32')\ntf.multiply(keras.Input((3,)), mask)\n"
    (finding,) = findings({"a.py": f"{text}other = mask\nother[0] = 0\n"})
    assert finding.fix == "unsafe"


@pytest.mark.parametrize(
    ("line", "count"),
    [("this._convert_input_args=False", 0), ("# self._convert_input_args = False", 1)],
)
def test_python_data_is_told_from_the_code_and_not_its_text(line, count):
    text = sides(HEADER + PAIRS["a layer that takes Python data"][0])[0]
    text = text.replace("self._convert_input_args = False", line).replace(
        "__init__(self)", "__init__(this)"
    )
    assert len(findings({"a.py": text}, keras=3)) == count
