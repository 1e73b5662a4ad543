"""Taking fixes one at a time: the engine's part, and the prompt on a pseudo-terminal."""

import os
import signal
from pathlib import Path

import pexpect
import pytest

import graphsafe
from graphsafe.engine import run
from reviewing import ACROSS, IMPORT, SHOP, notebook, traced
from support import COMMAND, fixed, fixtures, graphsafe_command, project, write

PROMPT = "Apply this hunk [y,N,q,a,d,?]? "


def reviewed(answer, unsafe=False):
    offered = []

    def review(proposal):
        offered.append(proposal)
        return answer(len(offered), proposal)

    return run.plan(["."], graphsafe.load_settings, unsafe, review=review), offered


def on_disk(files):
    return {name: Path(name).read_bytes().decode() for name in files}


def test_taking_every_fix_gives_the_bytes_of_no_review():
    for fixture in [each for each in fixtures() if each.is_fixed][::3]:
        with project(fixture.files("before")):
            plan, offered = reviewed(lambda number, proposal: True, unsafe=True)
            assert offered and plan == graphsafe.plan_fixes(unsafe=True), fixture


def test_a_fix_brings_only_the_imports_and_helpers_that_it_needs():
    with project(SHOP):
        plan, offered = reviewed(lambda number, proposal: number == 2)
    assert [(each.path, each.line) for each in offered] == [
        ("helpers.py", 5),
        ("helpers.py", 9),
        ("main.py", 8),
    ]
    assert plan.changes == offered[1].changes
    assert b"import tensorflow" in plan.changes[0].after
    assert b"def _contains" in offered[0].changes[0].after
    assert b"def _contains" not in plan.changes[0].after
    assert [(f.function, f.fix) for f in plan.remaining.findings] == [
        ("is_blocked", "safe"),
        ("peak", "safe"),
    ]


@pytest.mark.parametrize("taken", [1, 2, 3])
def test_of_equal_faults_only_the_chosen_one_is_fixed(taken):
    body = ["tf.print(x.numpy())"] * 3 + ["return x"]
    with project({"a.py": IMPORT + traced("f", *body)}):
        plan, offered = reviewed(lambda number, proposal: number == taken)
    body[taken - 1] = "tf.print(tf.stop_gradient(x))"
    assert len(offered) == 3
    assert plan.changes[0].after.decode() == IMPORT + traced("f", *body)


def test_a_left_fix_is_not_offered_again_after_its_line_has_changed():
    with project({"a.py": IMPORT + traced("f", "a = x.numpy(); b = x.numpy()")}):
        plan, offered = reviewed(lambda number, proposal: number > 1)
    assert len(offered) == 2
    assert b"a = x.numpy(); b = x\n" in plan.changes[0].after


def test_a_left_fix_is_not_offered_again_after_another_has_copied_its_code():
    code = IMPORT + "\n\ndef clamp(x):\n    return min(max(x, 0), 5)\n"
    with project({"a.py": code + "\n\nclamp(9)\ntf.data.Dataset.range(9).map(clamp)\n"}):
        plan, offered = reviewed(lambda number, proposal: number > 1)
    assert len(offered) == 2
    assert [finding.message[:5] for finding in plan.remaining.findings] == ["min()"]


def test_a_fix_across_files_is_one_proposal():
    with project(ACROSS):
        _, [proposal] = reviewed(lambda number, proposal: False)
        report, proposals = run.check_with_fixes(["."], graphsafe.load_settings)
        assert report == graphsafe.check()
    assert {c.path: c.after.decode() for c in proposal.changes} == fixed(ACROSS) != ACROSS
    assert list(proposals.values()) == [proposal]


def test_findings_that_share_a_fix_are_asked_about_once():
    line = "return (tf.cast(x, tf.float32).numpy() + tf.ones([2]).numpy()).sum()"
    with project({"a.py": IMPORT + traced("f", line)}):
        plan, offered = reviewed(lambda number, proposal: True)
        _, proposals = run.check_with_fixes(["."], graphsafe.load_settings)
    assert (len(offered), len(plan.fixed)) == (1, 2)
    assert list(proposals.values()) == offered * 2


def test_large_projects_are_reviewed_in_this_process():
    files = {f"{p}/m{n}.py": "" for p in "ab" for n in range(run.FILES_PER_PROCESS)}
    files |= {f"{p}/setup.py": IMPORT + traced("f") for p in "ab"}
    with project(files):
        _, offered = reviewed(lambda number, proposal: True)
    assert [proposal.path for proposal in offered] == ["a/setup.py", "b/setup.py"]


def on_a_terminal(keys, *arguments, meanwhile=lambda: None, **environment):
    """Answer each prompt in turn, and return the exit code and all that was shown."""
    child = pexpect.spawn(
        COMMAND,
        ["fix", "--interactive", *arguments],
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "1", **environment},
        encoding="utf-8",
        timeout=120,
        # A background job ignores SIGINT, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    shown = ""
    for key in keys:
        child.expect_exact(PROMPT)
        shown += child.before + PROMPT
        meanwhile()
        child.send(key if key in "\x03\x04" else key + "\n")
    assert child.expect_exact([pexpect.EOF, PROMPT]) == 0, "it asked once more"
    shown += child.before
    child.close()
    return child.exitstatus, shown


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ("yyy", []),
        ("a", []),
        ("na", ["is_blocked"]),
        ("nyn", ["is_blocked", "peak"]),
        ("yq", ["total", "peak"]),
        ("y\x04", ["total", "peak"]),
        ("dy", ["is_blocked", "total"]),
    ],
)
def test_the_answers(keys, left):
    with project(SHOP):
        code, _ = on_a_terminal(keys)
        assert [finding.function for finding in graphsafe.check().findings] == left
        assert code == bool(left)
        assert (on_disk(SHOP) == fixed(SHOP)) == (not left)


def test_help_and_wrong_answers_ask_again_and_quitting_changes_nothing():
    with project(SHOP):
        code, shown = on_a_terminal("?xq")
        assert (code, on_disk(SHOP)) == (1, SHOP)
    assert "a - accept this fix and all the rest" in shown
    assert "Nothing was changed. 3 left" in shown
    assert "\033[" not in shown


def test_an_interrupt_writes_nothing():
    with project(SHOP):
        code, shown = on_a_terminal("yy\x03")
        assert (code, on_disk(SHOP)) == (130, SHOP)
    assert "Traceback" not in shown


def test_a_file_edited_during_the_review_holds_back_the_whole_of_its_fix():
    files = {**ACROSS, "other.py": IMPORT + traced("f")}
    edit = {"main.py": ACROSS["main.py"] + "# Edited.\n"}
    with project(files):
        code, shown = on_a_terminal("a", meanwhile=lambda: write(edit))
        assert (code, on_disk(files)) == (1, {**fixed(files), **ACROSS, **edit})
    assert "helpers.py: skipped: shares a fix" in shown and "Fixed 1 finding in 1 file." in shown


def test_a_cache_folder_that_cannot_be_made_is_explained(monkeypatch):
    with project(SHOP) as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "main.py"))
        done = graphsafe_command("fix", "--interactive")
    assert done.returncode == 2 and "set XDG_CACHE_HOME" in done.stderr


def test_the_prompt_gives_the_reason_and_the_safety_and_cannot_be_steered():
    code = f"import random\n{IMPORT}" + traced("f", "return x + random.random()  # \033[2J")
    with project({"a.py": code}):
        [finding] = graphsafe.check().findings
        _, shown = on_a_terminal("n", "--unsafe", NO_COLOR="")
    asked = shown.partition(PROMPT)[0]
    assert finding.message in asked and finding.fix_note in asked and "unsafe" in asked
    assert "\033[32m+    return x + tf.random" in asked
    assert "\033[2J" not in shown


def test_line_endings_encodings_and_new_syntax_survive():
    code = f"# coding: latin-1\n# é\n{IMPORT}" + traced("f") + "match 1:\n    case 1: pass\n"
    data = code.replace("\n", "\r\n").encode("latin-1")
    with project({"a.py": data, "b.ipynb": notebook(IMPORT, "%time 1\n" + traced("g"))}):
        code, shown = on_a_terminal("yy")
        assert (code, Path("a.py").read_bytes()) == (
            0,
            data.replace(b"x.numpy()", b"tf.stop_gradient(x)"),
        )
    assert "+++ b.ipynb:cell 3\r\n" in shown and "\n+    return tf.stop_gradient(x)\r\n" in shown


def test_with_diff_the_patch_holds_the_accepted_fixes_alone():
    with project(SHOP):
        done = graphsafe_command("fix", "--interactive", "--diff", stdin="n\nn\ny\n")
        assert on_disk(SHOP) == SHOP
        assert done.stdout == graphsafe_command("fix", "--diff", "main.py").stdout != ""


def test_with_no_terminal_and_no_answers_it_refuses():
    with project(SHOP):
        done = graphsafe_command("fix", "--interactive")
        assert (done.returncode, on_disk(SHOP)) == (2, SHOP)
    assert "needs a terminal" in done.stderr
