"""Each suggestion is right alone, and with the patch they add up to what `fix` writes."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot_support import HEADER, blocks, faulty, lookup, padding
from graphsafe.bot import lines, markdown
from graphsafe.bot.suggestions import divide
from graphsafe.engine import run
from graphsafe.inputs.config import load_settings
from graphsafe.report.diff import split_lines
from support import fixtures, project

SAFE = [fixture for fixture in fixtures() if fixture.is_fixed and not fixture.is_unsafe]
WHOLE = [range(10_000)]


def accepted(change, suggestions):
    text = split_lines(change.before)
    for each in sorted(suggestions, key=lambda each: -each.first_line):
        if each.path == change.path:
            text[each.first_line - 1 : each.last_line] = [each.text.encode()]
    return b"".join(text)


def divided(files, hunks=WHOLE):
    with project(files):
        taken = []
        plan = run.plan(["."], load_settings, False, review=lambda p: not taken.append(p))
        on_disk = set(run.check_with_fixes(["."], load_settings)[1].values())
        suggestions, patch = divide(plan, taken, on_disk, dict.fromkeys(files, hunks))
        if patch:
            subprocess.run(["git", "apply", "--check"], input=patch, check=True)
        for change in plan.changes:
            for each in suggestions:
                if each.path == change.path and len(each.proposals) == 1:
                    assert accepted(change, [each]) == each.proposals[0].changes[0].after
            Path(change.path).write_bytes(accepted(change, suggestions))
        if patch:
            subprocess.run(["git", "apply"], input=patch, check=True)
        assert all(Path(change.path).read_bytes() == change.after for change in plan.changes)
    return [len(each.proposals) for each in suggestions], patch.decode()


def test_every_fixture_that_is_added_whole_needs_no_patch():
    for fixture in SAFE:
        suggestions, patch = divided(fixture.files("before"))
        assert suggestions and not patch, fixture


def test_fixes_that_share_an_import_go_together():
    files = {"a.py": "import tensorflow as tf\n" + faulty("f") + faulty("g")}
    assert divided(files) == ([2], "")
    suggestions, patch = divided(files, [range(2, 99)])
    assert not suggestions and patch.count("+    tf.print") == 2


def test_a_suggestion_takes_in_the_fixes_between_its_ends():
    code = f"{HEADER}\nWANTED = {{1}}\n{lookup('f')}{faulty('g')}{lookup('h')}{faulty('k')}"
    assert divided({"a.py": code}) == ([3, 1], "")


def test_a_fix_far_from_its_import_goes_into_the_patch():
    suggestions, patch = divided({"a.py": "import tensorflow as tf" + padding(120) + faulty("f")})
    assert not suggestions and "+import sys" in patch


@pytest.mark.parametrize("between, expected", [(0, []), (1, [1]), (2, [1]), (3, [1])])
def test_the_patch_keeps_clear_of_a_suggestion_beside_it(between, expected):
    code = HEADER + faulty("f").replace(
        "    return", "    x += 1\n" * between + "    print(y.numpy(), 2)\n    return"
    )
    line = code.split("\n").index("    print(y.numpy(), 2)")
    assert divided({"a.py": code}, [range(line, 99)])[0] == expected


def test_a_fix_and_the_one_that_it_calls_for_go_together():
    (fixture,) = (each for each in SAFE if str(each) == "dataset-as-bytes/serialize-tensor")
    files = fixture.files("before")
    assert len(divided(files)[0]) == 1
    assert divided(files, [range(10, 99)])[0] == []


def test_a_fix_across_files_goes_into_the_patch():
    helper = "import numpy as np\n\n\ndef total(values):\n    return np.sum(values)\n"
    caller = (
        "import tensorflow as tf\n\nfrom helper import total\n\n\n@tf.function\ndef f(x):\n"
        "    return total(tf.cast(x, tf.float32).numpy())\n"
    )
    suggestions, patch = divided({"a.py": caller, "helper.py": helper})
    assert not suggestions and "+++ b/a.py" in patch and "+++ b/helper.py" in patch


FILES = st.lists(st.sampled_from([b"\n", b"a\n", b"b\n", b"c"]), max_size=12).map(b"".join)
TEXT = st.lists(st.sampled_from([*"`*_<>[]()\\&@#~|!a ", "```", "&lt;", "<b>"])).map("".join)


@given(FILES, FILES)
def test_edits_turn_one_text_into_the_other(before, after):
    assert lines.applied(split_lines(before), lines.edits(before, after)) == after


@given(TEXT.filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    def shown(written):
        (_, *parts, _) = MarkdownIt().parseInline(f"`a` {written} `z`")[0].children
        assert {part.type for part in parts} <= {"text", "code_inline"}
        assert not any("@" in part.content for part in parts if part.type == "text")
        return "".join(part.content for part in parts)[1:-1]

    assert shown(markdown.code(text)) == text
    assert shown(markdown.prose(text)).replace("`", "") == text.replace("`", "")
    assert blocks(markdown.block(f"{text}\n", "diff"), "diff") == [f"{text}\n"]
