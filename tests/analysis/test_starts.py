"""Which files an analysis starts from, and how often it has to run."""

from pathlib import Path

import pytest

from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.interpreter import Interpreter
from graphsafe.analysis.run.results import Analysis
from graphsafe.inputs.source import Source

ROOT = Path("/project")
FAULTY = """\
import tensorflow as tf

class Base:
    def weigh(self, x):
        return x.numpy()

tf.function(Base().weigh)(tf.ones(2))
"""
OWN_TF = "def convert_to_tensor(x):\n    return x\n"


def analysed(**files):
    paths = {ROOT / f"{name}.py": text for name, text in files.items()}
    sources = {path: Source(path, text.encode()) for path, text in paths.items()}
    analysis = Analysis(Project(ROOT, sources), 3)
    assert not analysis.world.failures
    return analysis


def is_started(name, **files):
    return name in {module.path.stem for module in analysed(**files).world.started}


@pytest.mark.parametrize(
    ("compat", "ops", "is_real"),
    [
        (OWN_TF, "", False),
        ("from ops import *\n", OWN_TF, False),
        ("from tensorflow import *\n", "", True),
        ("from ops import *\n", "from tensorflow import *\n", True),
        ("from ops import convert_to_tensor\n", "from tensorflow import convert_to_tensor\n", True),
        ("import tensorflow as _tf\n" + OWN_TF, "", True),
        ("", "", True),
    ],
)
def test_a_file_is_passed_over_only_if_its_tf_is_an_imitation(compat, ops, is_real):
    port = "import compat as tf\ndef f(x):\n    return tf.convert_to_tensor(x)\n"
    assert is_started("port", port=port, compat=compat, ops=ops) == is_real


@pytest.mark.parametrize(("imports", "is_caller"), [("import faulty\n", True), ("", False)])
def test_a_port_counts_as_a_caller_of_what_it_imports(imports, is_caller):
    port = f"import compat as tf\n{imports}def f(x):\n    return tf.abs(x.weigh(1))\n"
    assert is_started("port", port=port, compat=OWN_TF, faulty=FAULTY) == is_caller


@pytest.mark.parametrize(
    ("header", "call", "is_caller"),
    [
        ("class Other:", "self.weigh(x)", False),
        ("class Other:", "self.weighed(x)", False),
        ("class Other:", "x.weigh(x)", True),
        ("class Other:", "myself.weigh(x)", True),
        ("from faulty import Base\nclass Other(Base):", "self.weigh(x)", True),
        ("from middle import Middle\nclass Other(Middle):", "self.weigh(x)", True),
    ],
)
def test_a_method_of_the_same_name_makes_no_caller(header, call, is_caller):
    other = f"{header}\n    def run(self, x):\n        return {call}\n"
    middle = "import faulty\nclass Middle(faulty.Base): ...\n"
    assert is_started("other", other=other, middle=middle, faulty=FAULTY) == is_caller


def test_a_policy_that_a_later_file_sets_takes_no_second_analysis(monkeypatch):
    runs, interpret = [], Interpreter.interpret
    monkeypatch.setattr(Interpreter, "interpret", lambda *a: runs.append(interpret(*a)))
    model = "import keras\ndef build():\n    return keras.layers.Dense(1)(keras.Input([2]))\n"
    setup = "import keras\ndef _setup():\n    keras.mixed_precision.set_global_policy('float16')\n"
    analysis = analysed(faulty=FAULTY, model=model, setup=setup)
    assert analysis.world.targets.other_floats and analysis.events
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("text", "is_start"),
    [
        (
            'def f(x):\n    """Takes a `tf.Tensor`, or "keras"."""\n    # as tensorflow does\n',
            False,
        ),
        ('def f(x):\n    """Takes an array."""\n    return tf.abs(x)\n', True),
        ('A = """\n"""\ntf.ones(2)\nB = """\n"""\n', True),
        ("pass\n# graphsafe: traced\ndef f(x):\n    return x\n", True),
    ],
)
def test_prose_about_a_framework_makes_no_start(text, is_start):
    assert is_started("program", program=text) == is_start
