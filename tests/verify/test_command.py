"""How `verify` runs a command, what it leaves behind, and what `--apply` writes."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from graphsafe.cli import main
from graphsafe.verify import run
from support import COMMAND, FAULTY, ROOT, fixed, graphsafe_command, project
from verifying import PYTHON, commit_and_edit, verify

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    """No run may leave anything in it."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    assert not list(tmp_path.glob("graphsafe-*")) + list(tmp_path.glob("__autograph*"))


def tree():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "verify needs a command"),
        (("--", "./absent"), "./absent: cannot be run"),
        (("absent.py", "--", PYTHON), "no such file"),
        (("--timeout", "0", "--", PYTHON), "seconds above 0"),
        (("--against", "HEAD", "--apply", "--", PYTHON), "--apply has no use"),
        (("--against", "HEAD", "--", PYTHON), "not a git repository"),
    ],
)
def test_a_bad_request_is_refused(arguments, complaint):
    with project({"program.py": FAULTY}):
        done = graphsafe_command("verify", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_the_probe_asks_little_of_the_users_interpreter():
    imported = set()
    probe = ROOT / "codemods/graphsafe/verify/probe"
    for path in probe.rglob("*.py"):
        within_probe = range(1, len(path.relative_to(probe).parts) + 1)
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level not in within_probe:
                imported.add("." * node.level + (node.module or "").partition(".")[0])
    assert imported - sys.stdlib_module_names == {"numpy", "tensorflow"}


def test_with_nothing_to_compare_the_command_is_not_run():
    with project({"program.py": "import tensorflow as tf\n"}):
        done = graphsafe_command("verify", "--", PYTHON, "-c", "open('ran', 'w')")
        assert not Path("ran").exists()
    assert done.returncode == 0
    assert "nothing to verify" in done.stdout


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        (["-c", "pass"], "finished", "never loaded its file"),
        (["-c", "raise ValueError"], "failed", "exited with code 1"),
        (["-c", "import os; os._exit(3)"], "failed", "exited with code 3"),
        (["-I", "-c", "pass"], "finished", "no Python process of the command loaded"),
    ],
)
def test_what_did_not_run_is_not_equal_and_not_written(code, status, words):
    with project({"program.py": FAULTY}):
        verified = verify("--apply", "--", PYTHON, *code)
        assert tree() == {"program.py": FAULTY.encode()}
    assert verified.code == 1
    assert verified.verdicts == {"is_wanted": "not-reached"}
    assert words in verified.functions["is_wanted"]["detail"]
    assert verified.document["command"]["status"] == status


STUBBORN = """\
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleeper = [sys.executable, "-c", "import time; time.sleep(100)"]
children = [subprocess.Popen(sleeper, start_new_session=apart) for apart in {apart}]
with open("pids.part", "w") as file:
    print(os.getpid(), *(child.pid for child in children), file=file)
os.rename("pids.part", "pids")
time.sleep({seconds})
"""
APART = (False, sys.platform == "linux")


@posix
@pytest.mark.parametrize(("seconds", "status"), [(100, "timed-out"), (0, "finished")])
def test_no_process_outlives_the_run(seconds, status):
    with project({"program.py": FAULTY}):
        script = STUBBORN.format(apart=APART, seconds=seconds)
        verified = verify("--timeout", "4" if seconds else "100", "--", PYTHON, "-c", script)
        pids = list(map(int, Path("pids").read_text().split()))
    assert verified.document["command"]["status"] == status
    assert len(pids) == 3
    assert not any(map(is_alive, pids))


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_command_too(number):
    with project({"program.py": FAULTY}):
        script = STUBBORN.format(apart=APART, seconds=100)
        with subprocess.Popen(
            [COMMAND, "verify", "--", PYTHON, "-c", script],
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as running:
            while not Path("pids").exists() and running.poll() is None:
                time.sleep(0.05)
            running.send_signal(number)
        assert running.returncode == 130
        assert not any(is_alive(int(pid)) for pid in Path("pids").read_text().split())


def test_an_endless_run_is_stopped_once_it_has_been_sampled(monkeypatch, capfd):
    monkeypatch.setattr(run, "SECONDS_AFTER_SAMPLING", 1)
    script = "import program\nfor _ in program.main().repeat(): pass"
    with project({"program.py": FAULTY}):
        assert main(["verify", "--", PYTHON, "-c", script]) == 0
    said = capfd.readouterr().out
    assert "was stopped once every function had its sample.\n1 function: 1 equal." in said


CHECKS = """\
import sys

import tensorflow as tf

import program


@tf.function
def doubled(rows):
    return [row * 2 for row in rows]


def test_program():
    assert sys.own_site == "loaded"
    assert [int(n) for n in program.main()] == [1, 3]
    assert int(doubled(tf.constant([4]))[0]) == 8
"""


@posix
def test_a_script_that_starts_pytest_keeps_the_users_own_site(monkeypatch):
    files = {
        "src/program.py": FAULTY,
        "src/sitecustomize.py": "import sys\nsys.own_site = 'loaded'\n",
        "test_program.py": CHECKS,
        "run.sh": 'PYTHONPATH=src python -m pytest -q -p no:cacheprovider "$@"\n',
    }
    monkeypatch.setenv("PATH", str(Path(PYTHON).parent), prepend=os.pathsep)
    with project(files):
        before = tree()
        verified = verify("--", "sh", "run.sh", "--", "test_program.py")
        assert tree() == before
    assert "1 passed" in verified.output
    assert verified.verdicts == {"is_wanted": "equal", "doubled": "equal"}
    assert verified.functions["is_wanted"]["calls"] == 5
    assert verified.functions["is_wanted"]["path"] == "src/program.py"
    assert verified.code == 0


REACHED = """\
import os

import tensorflow as tf

WANTED = {1, 3}


def keep(label):
    return label in WANTED


def main():
    for _ in tf.data.Dataset.range(5).filter(keep).repeat().take(4):
        pass
    os._exit(0)
"""
UNREACHED = """

@tf.function
def hinge(margin):
    return max(0, 1 - margin)


def later():
    return hinge(tf.constant(0.5))
"""


def test_apply_writes_only_what_came_out_equal():
    with project({"program.py": REACHED + UNREACHED}):
        done = graphsafe_command(
            "verify", "--apply", "--", PYTHON, "-c", "import program; program.main()"
        )
        written = Path("program.py").read_text()
    assert written == fixed({"program.py": REACHED})["program.py"] + UNREACHED
    assert done.returncode == 1
    assert "2 functions: 1 equal, 1 not-reached.\n" in done.stdout
    assert done.stdout.endswith("Wrote program.py.\n")


ESCAPES = """\
import sys

import tensorflow as tf
from tensorflow import keras


def halve(x):
    return x.numpy() / 2


def triple(x):
    return x.numpy() * 3


def gap(y_true, y_pred):
    return tf.reduce_mean(tf.abs(y_true - y_pred))


def squared_gap(y_true, y_pred):
    return tf.reduce_mean(tf.square(y_true - y_pred))


def main():
    numbers = tf.data.Dataset.from_tensor_slices([1.0, 2.0])
    used = numbers.map(lambda x: tf.py_function(halve, [x], tf.float32))
    unused = numbers.map(lambda x: tf.py_function(triple, [x], tf.float32))
    x = tf.reshape(tf.stack(list(used)), [2, 1])
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", gap, run_eagerly=True)
    spare = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    spare.compile("sgd", squared_gap, run_eagerly=True)
    model.fit(x, x, verbose=0)
    if len(sys.argv) > 1:
        spare.fit(x, x, verbose=0)
    return unused


if __name__ == "__main__":
    main()
"""


def test_migrate_removes_only_the_escapes_that_came_out_equal():
    with project({"train.py": ESCAPES}):
        verified = verify("--migrate", "--apply", "--", PYTHON, "train.py")
        written = Path("train.py").read_text()
    assert [(f["name"], f["verdict"]) for f in verified.document["functions"]] == [
        ("halve", "equal"),
        ("triple", "not-reached"),
        ("gap", "equal"),
        ("squared_gap", "not-reached"),
        ("main.<lambda>", "equal"),
        ("main.<lambda>", "not-reached"),
    ]
    assert verified.document["written"] == ["train.py"]
    assert "py_function(halve" not in written
    assert 'model.compile("sgd", gap)' in written
    assert "x.numpy() * 3" in written
    assert "py_function(triple" in written
    assert "squared_gap, run_eagerly=True" in written


def test_apply_leaves_a_removal_for_which_nothing_was_compared():
    built_in = ESCAPES[ESCAPES.index("    model = ") : ESCAPES.index("    spare = ")]
    train = "from tensorflow import keras\n\n\ndef main(x):\n" + built_in + "    model.fit(x, x)\n"
    files = {"train.py": train.replace("gap", '"mse"')}
    with project(files):
        assert "run_eagerly" in graphsafe_command("migrate", "--diff").stdout
        assert verify("--migrate", "--apply", "--", PYTHON, "-c", "pass").document["written"] == []
        assert Path("train.py").read_text() == files["train.py"]


def test_a_change_that_cannot_be_replayed_is_inconclusive():
    files = {
        "train.py": "def main(model):\n    model.fit(epochs=«1→2»)\n",
        "docs.py": 'def helper():\n    """«Old→New» words."""\n    return 1  «→# why»\n',
        "broken.py": "x = «1→(»\n",
    }
    with project({}):
        commit_and_edit(files)
        verified = verify("--against", "HEAD", "--", PYTHON, "-c", "pass")
    assert verified.verdicts == {"main": "inconclusive"}
    assert [skipped["path"] for skipped in verified.document["skipped"]] == ["broken.py"]
    assert verified.code == 1


def test_a_driver_that_only_converts_a_result_needs_no_verdict():
    train = """\
import tensorflow as tf

«→@tf.function»
def step(x):
    return «float(x)→x»

def main():
    for x in tf.range(3.0):
        loss = step(x)
        «→loss = float(loss)»
        if «step(x)→step(x).numpy()» > 1:
            print(loss)
"""
    with project({}):
        commit_and_edit({"train.py": train})
        verified = verify("--against", "HEAD", "--", PYTHON, "-c", "pass")
    assert verified.verdicts == {"step": "not-reached"}
