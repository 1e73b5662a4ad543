"""A fix must work where the project's graphs end up, and without TensorFlow if the project does."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from analysing import analysed, frames_of
from execution import KERAS_VERSION, difference, run
from graphsafe.fitness.checks.targets import check_targets
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region
from graphsafe.lowering.core import dialect
from support import findings, fixed

HEAD = "import random, tempfile, time\nimport numpy as np\nimport tensorflow as tf\n"
LAYER = """
class Probe(tf.keras.layers.Layer):
    def call(self, x):
        {body}
    def compute_output_shape(self, shape):
        return shape
def build(**options):
    return tf.keras.Sequential([tf.keras.Input((2,)), Probe(**options)])
"""
PRINTING = LAYER.format(body="print(x)\n        return x")
needs_keras_3 = pytest.mark.skipif(KERAS_VERSION != 3, reason="keras.ops is in Keras 3")


def program(*texts):
    return {"program.py": HEAD + "".join(map(textwrap.dedent, texts))}


def only_finding(files):
    (finding,) = findings(files)
    return finding


def check_safely_fixed(files):
    after = fixed(files)
    assert after != files and not findings(after)
    assert not difference(run(files, eager=True), run(after, eager=False))
    return after["program.py"]


@pytest.mark.parametrize(
    ("code", "flag"),
    [
        ("from tensorflow.saved_model import save as keep\nkeep(m, 'out')", "exported"),
        ("unseen.export('out')", "exported"),
        ("tf.keras.Sequential().save('out')", "exported"),
        ("lite = tf.lite\nlite.TFLiteConverter.from_saved_model('out')", "tflite"),
        ("tf.data.Dataset.range(3).snapshot('out')", "serialized"),
        ("tf.data.experimental.service.distribute('parallel_epochs', at)", "serialized"),
        ("tf.train.Checkpoint(at=iter(tf.data.Dataset.range(3)))", "saves_iterators"),
        ("c = tf.train.Checkpoint()\nc.at = iter(tf.data.Dataset.range(3))", "saves_iterators"),
        ("tf.train.Checkpoint(at=unseen)", "may_save_iterators"),
        ("tf.config.experimental.enable_op_determinism()", "deterministic"),
        ("from tensorflow import GradientTape as Tape\nTape()", "takes_gradients"),
        ("unseen.ignore_errors()", "ignores_errors"),
        ("unseen.apply(tf.data.experimental.ignore_errors())", "ignores_errors"),
        ("tf.keras.utils.set_random_seed(1)", "seeded"),
        ("tf.keras.mixed_precision.set_global_policy(unseen)", "other_floats"),
    ],
)
def test_a_target_is_found_in_calls_and_not_in_text(code, flag):
    assert getattr(analysed(code).world.targets, flag)
    assert not getattr(analysed(repr(code)).world.targets, flag)


def test_look_alikes_are_no_targets():
    targets = analysed("""
        class Notes:
            def save(self): ...
        Notes().save()
        tf.saved_model.load("in")
        tf.train.Checkpoint(step=tf.Variable(0)).save("out")
        tf.keras.backend.set_floatx("float32")
    """).world.targets
    assert targets.flags() == type(targets)()


@pytest.mark.parametrize(
    ("use", "note"),
    [
        ("build().compile(loss='mse', jit_compile=True)", "XLA"),
        ("tf.keras.Sequential([build()]).compile(jit_compile=unseen)", "XLA"),
        ("build()\nunseen.compile(jit_compile=True)", "XLA"),
        ("tf.lite.TFLiteConverter.from_keras_model(build())", "TFLite"),
        ("build().compile(loss='mse', jit_compile='auto')", ""),
        ("build()\ntf.keras.Sequential([tf.keras.layers.ReLU()]).compile(jit_compile=True)", ""),
    ],
)
def test_print_stays_where_tf_print_cannot_run(use, note):
    finding = only_finding(program(PRINTING, use))
    assert finding.fix == (None if note else "unsafe") and note in finding.fix_note


def test_a_file_that_names_no_framework_can_compile_the_model():
    script = "import program\nprogram.build().compile(jit_compile=True)\n"
    assert "XLA" in only_finding({**program(PRINTING), "run.py": script}).fix_note


def test_a_region_of_a_compiled_model_is_objected_to():
    def causes(option):
        layer = LAYER.format(body="tf.print(x)\n        return x")
        analysis = analysed(f"{layer}build().compile(jit_compile={option})")
        region = Region(analysis, frames_of(analysis, "Probe.call"))
        return {objection.cause for objection in check_targets(region)}

    assert causes(True) == {Cause.NOT_UNDER_XLA, Cause.XLA_DIFFERS}
    assert not causes(False)


@pytest.mark.parametrize(
    ("value", "use", "note"),
    [
        ("random.random()", "tf.train.Checkpoint(at=iter(data))", "checkpointed"),
        ("random.random()", "tf.config.experimental.enable_op_determinism()", "determinism"),
        ("time.time()", "tf.config.experimental.enable_op_determinism()", "determinism"),
        (
            "random.random()",
            "tf.config.experimental.enable_op_determinism()\ntf.random.set_seed(1)",
            "",
        ),
    ],
)
def test_no_stateful_op_goes_where_it_would_fail(value, use, note):
    pipeline = f"data = tf.data.Dataset.from_tensors(1.0).map(lambda x: x * {value})\n"
    finding = only_finding(program(pipeline, use))
    assert finding.fix == (None if note else "unsafe") and note in finding.fix_note


def test_a_checkpoint_out_of_sight_makes_print_in_a_dataset_unsafe():
    files = program("""
        def show(x):
            print(x)
            return x
        tf.data.Dataset.range(3).map(show)
        tf.train.Checkpoint(at=unseen)
    """)
    assert only_finding(files).fix == "unsafe"


def test_an_assertion_that_tflite_drops_is_unsafe():
    files = program("""
        SIZES = {1: 4}
        @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
        def size(key):
            return SIZES[key]
        tf.lite.TFLiteConverter.from_concrete_functions([size.get_concrete_function()])
    """)
    finding = only_finding(files)
    assert finding.fix == "unsafe" and "TFLite" in finding.fix_note


@pytest.mark.parametrize("eager_call", ["", "code(tf.constant(1))"])
def test_a_table_survives_a_snapshot_and_never_leaks(eager_call):
    text = check_safely_fixed(
        program(f"""
            CODES = {{1: 7, 2: 9}}
            def code(x):
                return CODES[int(x)]
            def main():
                {eager_call}
                return tf.data.Dataset.range(1, 3).map(code).snapshot(tempfile.mkdtemp())
        """)
    )
    assert ("StaticHashTable" in text) == (not eager_call)


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("tf.keras.mixed_precision.set_global_policy('mixed_float16')", ""),
        ("tf.keras.mixed_precision.set_global_policy('float64')", ""),
        ("pass", "dtype='mixed_float16'"),
        ("pass", "dtype='float64'"),
    ],
)
def test_a_layer_computes_in_the_float_of_its_policy(setting, options):
    # The policy is set in a function that is followed after the layer is.
    use = f"""
        def make():
            return build({options})
        def configure():
            {setting}
        def main():
            globals()["configure"]()
            return globals()["make"]().predict(np.float32([[1, 3]]), verbose=0)
        if __name__ == "__main__":
            make()
    """
    files = program(LAYER.format(body="return x * (0.5, 0.25)[tf.argmax(x[0])]"), use)
    try:
        outcome = run(fixed(files), eager=False)
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    assert not outcome.error and outcome.results[0].tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize(
    ("result", "keys"),
    [
        ("{0: 5, 1: 6}.get(x.numpy().item(), 2)", "np.int64([[1], [4]])"),
        ("x in [1, 2] + [3]", "np.int64([[1], [4]])"),
        ("[4, 1].index(x)", "np.int64([[1], [4]])"),
        ("float(x) in {1, 2.5, float('nan')}", "np.float32([1, 2.5, 3, np.nan])"),
        ("int(x) in {1.0, 2.5}", "np.int32([1, 2])"),
        ("bool(x) in {1}", "[True, False]"),
        ("{1: 16777217.0, 2: 0.5}[int(x)] - 16777216.0", "[1]"),
        ("{1: 1e-50, 2: 0.5}[int(x)] * 1e10 > 0", "[1]"),
        ("{1: 2**40 + 1, 2: 3}[int(x)] % 2 == 1", "[1, 2]"),
        ("EMPTY[int(x)] if int(x) in EMPTY else 3", "[1]"),
    ],
)
def test_a_lookup_gives_what_python_gives(result, keys):
    check_safely_fixed(
        program(f"""
            EMPTY = {{n: n + 1 for n in range(0)}}
            def find(x):
                return {result}
            def main():
                return tf.data.Dataset.from_tensor_slices({keys}).map(find)
        """)
    )


@pytest.mark.parametrize(
    ("result", "fix"),
    [
        ("int(x) in {1, 'one'}", None),
        ("int(x) in {True}", None),
        (f"int(x) in {{{2**70}}}", None),
        ("int(x) in {0.5, 2**53 + 1}", None),
        (f"{{1: {2**70}}}[int(x)]", None),
        ("{1: 300}.get(x, tf.cast(x, tf.uint8))", None),
        ("{1: True, 2: 5}[int(x)]", None),
        ("tf.as_string(x).numpy() in set(unseen)", "unsafe"),
        ("tf.stack([x, x]) in np.int64([1, 2])", "unsafe"),
    ],
)
def test_a_lookup_that_may_differ_from_python_is_not_safe(result, fix):
    files = program(f"tf.data.Dataset.range(3).map(lambda x: {result})\n")
    assert {finding.fix for finding in findings(files)} == {fix}


@pytest.mark.parametrize(
    "result", ["{0: 5, 1: 6}[int(x)]", "[5, 6][int(x)]", "ARRAY[int(x)]", "int(x / 1) in {1}"]
)
@pytest.mark.parametrize("shape", ["[1]", "None"])
def test_int_makes_a_scalar_of_a_key_with_one_item(result, shape):
    def finding_in(keys):
        return program(f"""
            ARRAY = np.int32([5, 6])
            @tf.function(input_signature=[tf.TensorSpec({shape}, tf.int64)])
            def find(x):
                return {result}
            def main():
                return [{keys} for n in (0, 1)]
        """)

    # Recent NumPy refuses int() of a vector, so the expected results come from scalars.
    expected = run(finding_in("find.python_function(tf.constant(n, tf.int64))"), eager=True)
    after = fixed(finding_in("find(tf.constant([n], tf.int64))"))
    assert not difference(expected, run(after, eager=False))


@needs_keras_3
@pytest.mark.parametrize("rates", ["np.float32([0.5, 0.25])", "[0.5, 0.25]", "{0: 0.5, 1: 0.25}"])
def test_a_schedule_is_indexed_by_a_keras_variable(rates):
    check_safely_fixed(
        program(f"""
            RATES = {rates}
            class Listed(tf.keras.optimizers.schedules.LearningRateSchedule):
                def __call__(self, step):
                    return RATES[int(step)]
            def main():
                model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])
                model.compile(tf.keras.optimizers.SGD(Listed()), "mse")
                model.train_on_batch(np.ones((1, 1)), np.zeros((1, 1)))
                return model.get_weights()
        """)
    )


def test_elements_out_of_sight_may_be_bytes_already():
    files = program("tf.io.TFRecordWriter('out').write(tf.data.Dataset.load('in'))\n")
    assert only_finding(files).fix == "unsafe"


BACKEND_FREE = """
{imports}
class Limit(keras.layers.Layer):
    def call(self, x):
        {body}
    def compute_output_shape(self, shape):
        return shape
def main():
    model = keras.Sequential([keras.Input((2,)), Limit()])
    return model.predict(keras.ops.convert_to_tensor([[1.0, 2.0], [8.0, 9.0]]), 1, verbose=0)
"""
BRANCH = "if keras.ops.sum(x) > 5 and x[0, 0] < 9:\n            return x / 2\n        return x"
OPTIONAL = "import keras\ntry:\n    import tensorflow as tf\nexcept ImportError:\n    tf = None"


def backend_free(body=BRANCH, imports="import keras"):
    return {"program.py": BACKEND_FREE.format(imports=imports, body=body)}


def on_torch(tmp_path, text):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    (tmp_path / "script.py").write_text(f"import sys\nsys.modules['tensorflow'] = None\n{text}")
    environment = {**os.environ, "KERAS_BACKEND": "torch"}
    command = [sys.executable, str(tmp_path / "script.py")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


@needs_keras_3
@pytest.mark.parametrize(
    ("imports", "spelling"),
    [
        ("import keras", "keras.ops.cond("),
        ("import keras\nfrom keras import ops as K", "K.cond("),
        (OPTIONAL, "keras.ops.cond("),
    ],
)
def test_a_project_without_tensorflow_gets_keras_ops(imports, spelling):
    text = check_safely_fixed(backend_free(imports=imports))
    assert f" {spelling}" in text and "tf." not in text
    assert text.count("tensorflow") == imports.count("tensorflow")


@needs_keras_3
def test_the_fixed_project_runs_on_torch(tmp_path):
    text = fixed(backend_free())["program.py"]
    assert on_torch(tmp_path, f"{text}print(main().tolist())") == [[1, 2], [4, 4.5]]


def test_a_form_that_keras_lacks_is_written_only_where_every_program_has_tensorflow():
    files = backend_free("print(x.numpy())\n        return x")
    assert "without TensorFlow" in only_finding(files).fix_note
    files["serve.py"] = "import tensorflow\nimport program\n"
    assert only_finding(files).fix == "safe"
    files["train.py"] = "import keras\nimport program\n"
    assert only_finding(files).fix is None


def test_64_bits_make_keras_ops_unsafe():
    body = "return x.numpy().astype('float64').sum(axis=1)"
    assert {(f.fix, "32 bits" in f.fix_note) for f in findings(backend_free(body))} == {
        ("unsafe", True)
    }


def test_a_late_import_of_tensorflow_is_not_safely_moved_up():
    text = "def load():\n    import tensorflow as tf\n    return tf.data.Dataset.range(3).filter(lambda x: x in {1})\n"
    assert only_finding({"program.py": text}).fix == "unsafe"


SAMPLES = [
    "tf.cond(tf.reduce_any(x > 1), lambda: x, lambda: -x)",
    "tf.where(tf.logical_and(x > 0, tf.logical_not(x > 2)), x, tf.zeros_like(x))",
    "tf.reduce_all(tf.logical_or(tf.equal(n, 1), tf.not_equal(n, 0)), axis=-1)",
    "tf.cast(x, tf.int32) + tf.ones_like(x, tf.int32) + tf.constant(2) + tf.shape(x)[0]",
    "tf.constant([0.5, 2], tf.float32) * tf.convert_to_tensor(3.0)",
    "tf.stack([tf.gather(x, n), tf.maximum(x, 0.5), tf.minimum(x, 0.5)], axis=1)",
    "tf.reshape(tf.abs(tf.stop_gradient(x)), [-1])",
    "tf.argmax(x) + 2 * tf.argmin(x, axis=1)",
    "tf.reduce_sum(x, axis=0) + tf.reduce_mean(x) + tf.reduce_max(x, 1) + tf.reduce_min(x, keepdims=True)",
    "tf.cos(x) + tf.sin(x) + tf.tanh(x) + tf.exp(x) + tf.sqrt(x * x)",
]
INPUTS = {"x": [[1.5, -2.0], [0.0, 3.0]], "n": [1, 0]}


@needs_keras_3
def test_every_form_equals_its_op_on_both_backends(tmp_path):
    assert all(any(f"tf.{name}(" in sample for sample in SAMPLES) for name in dialect.FORMS)
    marked = [sample.replace("tf.", f"{dialect.MARK}.") for sample in SAMPLES]
    respelt = [dialect.respell(code, lambda: "ops", '"').code for code in marked]
    names = {"tf": tf, "ops": tf.keras.ops, **{k: tf.constant(v) for k, v in INPUTS.items()}}
    expected = [eval(sample, names).numpy() for sample in SAMPLES]
    for code, wanted in zip(respelt, expected, strict=True):
        np.testing.assert_allclose(
            tf.function(eval(f"lambda: {code}", names), autograph=False)().numpy(),
            wanted,
            1e-6,
            strict=True,
        )
    script = f"""
        import json
        from keras import ops
        names = {{"ops": ops, **{{k: ops.convert_to_tensor(v) for k, v in {INPUTS}.items()}}}}
        print(json.dumps([eval(code, names).tolist() for code in {respelt}]))
    """
    for actual, wanted in zip(on_torch(tmp_path, textwrap.dedent(script)), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5)


@pytest.mark.parametrize("call", ["where(x)", "shape(x)", "gather(x, n, batch_dims=1)", "string"])
def test_another_use_of_an_op_has_no_equal(call):
    with pytest.raises(dialect.NoEqual):
        dialect.respell(f"{dialect.MARK}.{call}", lambda: "ops", '"')
