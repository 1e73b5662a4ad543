"""Imports are followed in every layout, and only the right files are read and reported."""

import pytest

import graphsafe
from support import FAULTY, findings, project

HELPER = "WANTED = {1}\n\n\ndef keep(label):\n    return label in WANTED\n"


def user(imports, name="keep"):
    return f"import tensorflow as tf\n{imports}\n\ndata = tf.data.Dataset.range(3).filter({name})\n"


LAYOUTS = {
    "sibling": {"scripts/helper.py": HELPER, "scripts/run.py": user("from helper import keep")},
    "src": {"src/pkg/__init__.py": "", "src/pkg/helper.py": HELPER, "run.py": user("import pkg.helper", "pkg.helper.keep")},
    "namespace": {"space/inner/helper.py": HELPER, "run.py": user("from space.inner import helper as h", "h.keep")},
    "relative": {"pkg/__init__.py": "", "pkg/helper.py": HELPER, "pkg/sub/run.py": user("from ..helper import keep")},
    "star": {"helper.py": HELPER, "run.py": user("from helper import *")},
    "re-export": {"pkg/__init__.py": "from .helper import keep as kept", "pkg/helper.py": HELPER, "run.py": user("from pkg import kept", "kept")},
    "cycle": {"helper.py": "import run\n" + HELPER + "X = run.data\n", "run.py": user("import helper", "helper.keep")},
    "two-projects": {
        "a/helper.py": HELPER, "a/run.py": user("from helper import keep"),
        "b/utils/helper.py": "def keep(label):\n    return label in {1}\n", "b/run.py": "import tensorflow\nfrom utils.helper import keep\nkeep(1)\n",
    },
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_helper_without_tensorflow_is_reached(layout):
    helper = next(name for name in LAYOUTS[layout] if name.endswith("helper.py"))
    with project(LAYOUTS[layout]):
        whole, alone = graphsafe.check().findings, graphsafe.check(helper).findings
    assert [finding.path for finding in whole] == [helper]
    assert alone == whole


def test_ignored_folders_are_not_entered():
    hidden = ["build/a.py", "sub/gen_a.py", "env/lib/a.py", ".ipynb_checkpoints/a.py"]
    files = {
        ".gitignore": "build/\n",
        "sub/.gitignore": "gen_*\n!gen_kept.py\n",
        "env/pyvenv.cfg": "",
    }
    with project({**files, **dict.fromkeys([*hidden, "sub/gen_kept.py"], FAULTY)}):
        assert [finding.path for finding in graphsafe.check().findings] == ["sub/gen_kept.py"]
        assert len(graphsafe.check("build/a.py").findings) == 1


def test_fix_does_not_reach_into_a_file_that_was_not_named():
    files = {
        "helper.py": "def peak(x):\n    return x.numpy().max()\n",
        "run.py": "import numpy as np\nimport tensorflow as tf\nfrom helper import peak\n"
        "data = tf.data.Dataset.from_tensors([1.0]).map(lambda x: np.sqrt(peak(x)))\n",
    }
    with project(files):
        plan = graphsafe.plan_fixes("helper.py")
        assert not plan.changes and "run.py" in plan.remaining.findings[0].fix_note
        assert len(graphsafe.plan_fixes().changes) == 2


def test_long_call_chain():
    steps = "".join(f"def f{n}(x):\n    return f{n + 1}(x)\n" for n in range(1000))
    text = f"import tensorflow as tf\n{steps}def f1000(x):\n    return x.numpy()\ntf.function(f0)(tf.ones(1))\n"
    [finding] = findings({"a.py": text})
    assert len(finding.chain) == 1002
