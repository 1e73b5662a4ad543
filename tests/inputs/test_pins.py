"""Which Keras a project's requirements allow."""

import pytest

from graphsafe.inputs.pins import keras_version
from graphsafe.inputs.requirements import requirement_files
from support import project

POETRY = "[tool.poetry.dependencies]\npython = '^3.10'\n"


def version(files, code=""):
    with project(files) as root:
        return keras_version(requirement_files(root), [code])


@pytest.mark.parametrize(
    ("text", "keras"),
    [
        ("tensorflow~=2.10", 3),
        ("tensorflow~=2.10.0", 2),
        ("tensorflow==2.*", 3),
        ("tensorflow==2.15.*", 2),
        ("tensorflow<=2.16", 3),
        ("tensorflow>2.14,<2.16", 2),
        ("tensorflow>=2.15,<2.17,!=2.16.*", 2),
        ("tensorflow==2.16.0rc0", 3),
        ("TensorFlow[and-cuda] == 2.15.0.post1 \\\n    --hash=sha256:00", 2),
        ("tensorflow_intel==2.12.0", 2),
        ("tensorflow-cpu-aws<2.14", 2),
        ("intel-tensorflow==2.9.1", 2),
        ("tf-nightly==2.9.0.dev20220101", 2),
        ("tensorflow-hub==0.16\ntensorflow-metal==1.1\nkeras-tuner==1.4", 3),
        ("tensorflow==2.15\nkeras>=3", 3),
        ("tensorflow>=2.4\nkeras~=2.11", 2),
        ("tensorflow==2.12\nkeras>=2", 2),
        ("keras==3.5.0\ntf_keras==2.17.0", 3),
        ("tensorflow<2.11; os_name == 'nt'\ntensorflow; os_name != 'nt'", 3),
        ("tensorflow-macos==2.13; os_name == 'a'\ntensorflow==2.13; os_name != 'a'", 2),
        ("tensorflow=2.4.1=gpu_py38h8a7d6ce_0", 2),
        ("tensorflow==2.x\n-e .\n-r other.txt", 3),
    ],
)
def test_requirements(text, keras):
    assert version({"requirements.txt": text}) == keras


@pytest.mark.parametrize(
    ("name", "text", "keras"),
    [
        ("pyproject.toml", POETRY + "tensorflow = '^2.10'", 3),
        ("pyproject.toml", POETRY + "keras = '^2.10'", 2),
        ("pyproject.toml", POETRY + "tensorflow = {version = '~2.10', optional = true}", 2),
        ("pyproject.toml", POETRY + "tensorflow = '2.10.1 || >=2.17'", 3),
        ("pyproject.toml", POETRY + "tensorflow = [{version = '2.9', python = '<3.9'}]", 2),
        ("pyproject.toml", "[project.optional-dependencies]\ntf = ['tensorflow<2.16']", 2),
        ("pyproject.toml", "[project]\nkeywords = ['tf-keras']\ndescription = 'keras 2.4'", 3),
        ("poetry.lock", '[[package]]\nname = "keras"\nversion = "2.13.1"\n', 2),
        ("Pipfile", '[packages]\ntensorflow = "==2.8"\nkeras = "*"', 2),
        ("setup.cfg", "[options]\ninstall_requires = tensorflow<2.16", 2),
        ("setup.cfg", "[options]\ninstall_requires =\n    numpy\n    keras==2.9", 2),
        ("setup.py", "NEEDS = '''\nnumpy\ntensorflow >= 2.2, < 2.7\n'''", 2),
        ("environment.yml", "dependencies:\n  - conda-forge::tensorflow=2.10", 2),
        ("environment.yml", "dependencies:\n  - tensorflow=2", 3),
        ("environment.yaml", "dependencies:\n  - pip:\n    - 'keras==2.6'  # old", 2),
        ("dev-requirements.txt", "keras<3", 2),
        ("a-1.dist-info/METADATA", "Name: a\n\ntensorflow==2.1", 3),
    ],
)
def test_other_files(name, text, keras):
    assert version({name: text}) == keras


def test_the_code_decides_where_both_are_installed():
    assert version({"requirements.txt": "keras==3.5\ntf-keras"}, "import tf_keras") == 2
    assert version({"requirements.txt": "keras==3.5"}, "import tensorflow_addons") == 3
