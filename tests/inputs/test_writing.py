"""A change is written whole or not at all."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import graphsafe
from graphsafe.bowler import Query
from graphsafe.cli import main
from reviewing import ACROSS, IMPORT, traced
from support import fixed, project, write

LIMIT = 4000
PADDING = "# Too long to be written.\n" * 200
OTHER = {"another.py": IMPORT + traced("f")}
FILES = {**ACROSS, **OTHER}  # renamed in the order another.py, helpers.py, main.py
TOO_LONG = {**FILES, "main.py": FILES["main.py"] + PADDING}
STEP = {
    "step.py": f"""{IMPORT}
SCALE = tf.Variable(3.0)


def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(SCALE * x)
    SCALE.assign_sub(0.5 * tape.gradient(loss, SCALE))
    return float(loss)
""",
    "train.py": f"""import json

{IMPORT}
from step import step

for x in tf.data.Dataset.from_tensor_slices([[1.0], [2.0]]):
    print(json.dumps(step(x)))
""",
}


def folder():
    """Every file, so that a temporary one shows."""
    return {path.name: path.read_text() for path in Path().iterdir() if path.is_file()}


@contextlib.contextmanager
def little_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def after_renaming(monkeypatch):
    """Do something each time that a file has been renamed to a name."""
    rename = os.replace
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def arrange(name, action):
        def renaming(source, target):
            rename(source, target)
            if Path(target).name == name:
                action()

        monkeypatch.setattr(os, "replace", renaming)

    return arrange


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def lose_staged_files():
    for path in Path().glob(".graphsafe-*"):
        if "mean" in path.read_text() and path.read_text() != FILES["main.py"]:
            path.unlink()


def test_a_failed_write_costs_only_its_own_fix_and_the_summary_says_so(capsys):
    with project(TOO_LONG), little_room():
        assert main(["fix"]) == 1
        assert folder() == {**TOO_LONG, **fixed(OTHER)}
    shown = capsys.readouterr().out
    assert "main.py: skipped: cannot be written: File too large" in shown
    assert "helpers.py: skipped: shares a fix with main.py" in shown
    assert "Fixed 1 finding in 1 file. 1 left: 1 with a safe fix. 2 files skipped." in shown


def test_a_removal_that_cannot_be_written_is_kept(capsys):
    files = {**STEP, "train.py": STEP["train.py"] + PADDING}
    with project(files), little_room():
        assert main(["migrate", "--format", "json"]) == 1
        assert folder() == files
    result = json.loads(capsys.readouterr().out)
    assert [escape["status"] for escape in result["escapes"]] == ["kept"]
    assert [problem["path"] for problem in result["skipped"]] == ["step.py", "train.py"]
    assert result["changed"] == []


def test_a_removal_is_tied_to_an_earlier_one_in_the_code_that_it_runs():
    inner = "def double(x):\n    return tf.py_function(lambda v: v * 2, [x], tf.float32)\n"
    outer = (
        "from inner import double\n\n\ndef more(x):\n    return double(x) + 1\n\n\n"
        "data = tf.data.Dataset.from_tensor_slices([1.0]).map(double)\n"
        "data = data.map(lambda x: tf.py_function(more, [x], tf.float32))\n"
    )
    files = {"inner.py": IMPORT + inner + PADDING, "outer.py": IMPORT + outer}
    with project(files):
        with little_room():
            assert main(["migrate"]) == 1
        assert folder() == files
        assert main(["migrate"]) == 0
        assert "py_function" not in "".join(folder().values())


def test_verify_applies_no_half_of_a_removal(capsys):
    pytest.importorskip("tensorflow")
    edit = "\nopen('train.py', 'a').write('# Edited.')\n"
    files = {**STEP, "train.py": STEP["train.py"] + edit}
    arguments = ["verify", "--migrate", "--unsafe", "--apply", "--format", "json"]
    with project(files):
        assert main([*arguments, "--", sys.executable, "train.py"]) == 1
        assert folder() == {**files, "train.py": files["train.py"] + "# Edited."}
    result = json.loads(capsys.readouterr().out)
    assert [problem["path"] for problem in result["skipped"]] == ["step.py", "train.py"]
    assert result["written"] == []


def test_a_bowler_query_counts_only_what_it_wrote():
    with project(TOO_LONG), little_room():
        query = Query(".").write(in_process=True)
        assert folder() == {**TOO_LONG, **fixed(OTHER)}
    assert query.retcode == 1
    assert [finding.path for finding in query.plan.fixed] == ["another.py"]


def test_a_failed_rename_brings_back_the_very_file(after_renaming):
    with project(FILES):
        os.chmod("helpers.py", 0o750)
        old, plan = os.stat("helpers.py"), graphsafe.plan_fixes()
        after_renaming("helpers.py", lose_staged_files)
        assert [problem.path for problem in graphsafe.apply_fixes(plan)] == list(ACROSS)
        now = os.stat("helpers.py")
        assert (now.st_ino, now.st_mode, now.st_mtime) == (old.st_ino, old.st_mode, old.st_mtime)
        assert folder() == {**ACROSS, **fixed(OTHER)}


def test_a_file_system_without_links_is_rolled_back_from_a_copy(after_renaming, monkeypatch):
    def refuse(source, target):
        raise PermissionError

    edit = {"main.py": "# Edited.\n"}
    with project(ACROSS):
        os.chmod("helpers.py", 0o750)
        monkeypatch.setattr(os, "link", refuse)
        after_renaming("helpers.py", lambda: write(edit))
        assert len(graphsafe.apply_fixes(graphsafe.plan_fixes())) == 2
        assert folder() == {**ACROSS, **edit} and os.stat("helpers.py").st_mode & 0o777 == 0o750


@pytest.mark.parametrize("name", FILES)
def test_ctrl_c_after_any_rename_and_again_in_the_rollback(after_renaming, capsys, name):
    handler = signal.getsignal(signal.SIGINT)
    with project(FILES):
        after_renaming(name, press_ctrl_c)
        assert main(["fix"]) == 130
        assert folder() == FILES
    assert "no change is half written" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is handler


def test_being_terminated_between_two_renames():
    program = """
import os, signal, graphsafe
rename = os.replace
os.replace = lambda *names: (rename(*names), signal.raise_signal(signal.SIGTERM))
graphsafe.apply_fixes(graphsafe.plan_fixes())
"""
    with project(ACROSS):
        assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGTERM
        assert folder() == ACROSS


@pytest.mark.parametrize(("trouble", "code"), [(lose_staged_files, 1), (press_ctrl_c, 130)])
def test_a_failed_rollback_names_the_old_bytes(after_renaming, capsys, trouble, code):
    def obstruct():
        os.unlink("helpers.py")
        os.mkdir("helpers.py")
        trouble()

    with project(ACROSS):
        after_renaming("helpers.py", obstruct)
        assert main(["fix"]) == code
        [kept] = Path().glob(".graphsafe-*")
        assert folder() == {kept.name: ACROSS["helpers.py"], "main.py": ACROSS["main.py"]}
    shown = "".join(capsys.readouterr())
    assert f"could not be put back (Is a directory); its old bytes are in {kept}" in shown


def test_a_rollback_does_not_undo_an_edit(after_renaming):
    edits = dict.fromkeys(ACROSS, "# Edited.\n")
    with project(ACROSS):
        after_renaming("helpers.py", lambda: write(edits))
        stranded, _ = graphsafe.apply_fixes(graphsafe.plan_fixes())
        assert folder() == {**edits, stranded.reason.split()[-1]: ACROSS["helpers.py"]}


def test_a_plan_built_by_hand_is_written_file_by_file_from_any_thread():
    with project({"a.py": "1", "b.py": "edited"}) as root, ThreadPoolExecutor() as pool:
        steps = [("a.py", b"1", b"2"), ("b.py", b"1", b"2"), ("a.py", b"2", b"3")]
        changes = tuple(graphsafe.FileChange(name, root / name, *sides) for name, *sides in steps)
        plan = graphsafe.FixPlan(changes, (), graphsafe.Report((), (), 0))
        [skipped] = pool.submit(graphsafe.apply_fixes, plan).result()
        assert skipped.path == "b.py" and folder() == {"a.py": "3", "b.py": "edited"}


def test_a_caller_may_add_a_change_on_top_of_a_planned_one():
    with project(ACROSS):
        plan = graphsafe.plan_fixes()
        more = replace(plan.changes[0], before=plan.changes[0].after, after=b"# More.\n")
        assert not graphsafe.apply_fixes(replace(plan, changes=(*plan.changes, more)))
        assert folder() == {**fixed(ACROSS), "helpers.py": "# More.\n"}
