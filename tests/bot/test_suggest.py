"""`bot --mode suggest`, end to end against the stand-in for GitHub."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from bot_support import (
    FIXED_LINE,
    HEADER,
    blocks,
    faulty,
    lookup,
    new_site,
    padding,
    with_suggestions,
)
from github_stand_in import TOKEN, Fault
from support import FAULTY

ONE = {"a.py": HEADER + faulty("f")}
WANTED = HEADER + "\nWANTED = {1, 3}\n"


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path, "/api/v3") as site:
        yield site


def accept_all(site):
    """Accept every suggestion, then apply the last review's patch, if it has one."""
    for path in {comment["path"] for comment in site.github.comments}:
        comments = [comment for comment in site.github.comments if comment["path"] == path]
        site.write({path: with_suggestions((site.work / path).read_bytes(), comments)})
    # A Markdown parser would turn CRLF into LF.
    for _, patch in re.findall(r"(?s)\n(```+)diff\n(.*?\n)\1\n", site.github.reviews[-1]["body"]):
        site.git("apply", given=patch.encode())


def test_the_suggestions_give_the_bytes_of_fix_and_a_second_run_adds_nothing(site):
    site.propose({}, {"a.py": HEADER + faulty("f") + faulty("g"), "pkg/b.py": FAULTY})
    site.github.largest_page = 1
    before, expected = site.state(), site.fixed_contents()
    site.bot("suggest", expect=1)
    assert "posted already" in site.bot("suggest", expect=1)
    assert len(site.github.writes) == 1 and site.state() == before
    assert [comment["path"] for comment in site.github.comments] == ["a.py", "a.py", "pkg/b.py"]
    assert "tensor-lookup" in site.github.comments[2]["body"]
    assert not blocks(site.github.reviews[0]["body"], "diff")
    accept_all(site)
    assert site.contents() == expected


def test_a_fix_that_leaves_its_hunk_goes_into_the_patch(site):
    old = WANTED + faulty("old") + padding(20)
    helper = "def show(y):\n    print(y.numpy())\n"
    caller = "\n\n@tf.function\ndef h(x):\n    show(tf.square(x))\n"
    imports = "from helper import show\n"
    site.propose(
        {"a.py": imports + old, "helper.py": helper},
        {"a.py": imports + old + faulty("new") + lookup("is_wanted") + caller},
    )
    expected = site.fixed_contents()
    site.bot("suggest", expect=1)
    (simple,), (with_helper,) = (blocks(c["body"], "suggestion") for c in site.github.comments)
    assert simple == FIXED_LINE
    assert with_helper.startswith("def _contains(") and "_contains(WANTED, label)" in with_helper
    (patch,) = blocks(site.github.reviews[0]["body"], "diff")
    site.git("apply", "--check", given=patch.encode())
    accept_all(site)
    assert site.contents() == expected


def test_since_leaves_out_older_findings_and_a_later_push_adds_only_what_is_new(site):
    old = HEADER + faulty("old") + padding(9)
    renamed = faulty("f").replace(" y", " first").replace("(y", "(first")
    site.propose({"a.py": old}, {"a.py": old + renamed})
    site.bot("suggest", "--since", "origin/main", expect=1)
    site.push({"a.py": old + faulty("g") + renamed})
    site.new_event()
    site.bot("suggest", "--since", "origin/main", expect=1)
    posted = [blocks(comment["body"], "suggestion") for comment in site.github.comments]
    assert posted == [[FIXED_LINE.replace("(y", "(first")], [FIXED_LINE]]
    assert not any(blocks(review["body"], "diff") for review in site.github.reviews)


def test_a_suggestion_that_still_stands_is_not_made_again_for_a_renamed_function(site):
    site.propose({}, ONE)
    site.bot("suggest", expect=1)
    site.push({"a.py": HEADER + faulty("renamed")})
    site.new_event()
    site.bot("suggest", expect=1)
    assert len(site.github.writes) == 1


def test_an_outdated_suggestion_is_made_again(site):
    site.propose({}, ONE)
    site.bot("suggest", expect=1)
    site.push({"a.py": ONE["a.py"].replace("print(y.numpy())", "print( y.numpy())")})
    site.new_event()
    site.bot("suggest", expect=1)
    assert len(site.github.comments) == 2


def test_files_that_a_suggestion_might_damage_go_into_the_patch(site):
    code = HEADER + faulty("f")
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": code.splitlines(True)}
    site.propose({}, {
        "crlf.py": code.replace("\n", "\r\n"),
        "latin.py": ("# coding: latin-1\n# é" + padding(5) + code).encode("latin-1"),
        "no_newline.py": code.removesuffix("\n    return y\n"),
        "book.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1),
        "bom.py": "\ufeff" + code,
    })  # fmt: skip
    expected = site.fixed_contents()
    site.bot("suggest", expect=1)
    assert [comment["path"] for comment in site.github.comments] == ["bom.py"]
    site.git("apply", "--check", site.outputs["patch"])
    accept_all(site)
    assert site.contents() == expected


def test_names_and_code_stay_text(site):
    odd = 'print("``` <img src=x> @team [a](b) ##[error]", y.numpy())'
    code = HEADER + faulty("f").replace("print(y.numpy())", odd)
    names = ["-rf.py", "a b.py", "x\n::error::y.py", "::error::z.py", "`<b>@me *[l](u)`.py", "é.py"]
    site.propose({"old `<i>.py": code}, dict.fromkeys(names, code))
    expected = site.fixed_contents()
    log = site.bot("suggest", "--dry-run", expect=1) + site.bot("suggest", expect=1)
    assert not re.search(r"(?m)^\s*::|##\[", log)
    assert sorted(comment["path"] for comment in site.github.comments) == sorted(names)
    for text in [site.summary, *(p["body"] for p in site.github.reviews + site.github.comments)]:
        for token in MarkdownIt().parse(text):
            assert token.type != "html_block" or token.content.startswith("<!-- graphsafe:")
            for child in token.children or ():
                assert child.type in ("text", "code_inline", "strong_open", "strong_close")
                assert child.type == "code_inline" or "@" not in child.content
    accept_all(site)
    assert site.contents() == expected


def test_a_review_stays_within_the_body_limit(site):
    many = HEADER + "".join(faulty(f"f{n}{'_long' * 20}") for n in range(25))
    site.propose({f"a{n}.py": many for n in range(10)}, {"b.py": HEADER})
    site.bot("suggest", expect=1)
    assert len(site.github.reviews) == 1
    assert "too long" in site.github.reviews[0]["body"]
    site.git("apply", "--check", site.outputs["patch"])


def test_a_review_has_30_suggestions_and_the_rest_in_its_patch(site):
    site.propose({}, {f"a{n}.py": HEADER + faulty("f") for n in range(33)})
    expected = site.fixed_contents()
    site.bot("suggest", expect=1)
    assert len(site.github.comments) == 30
    accept_all(site)
    assert site.contents() == expected


@pytest.mark.parametrize(
    "fault",
    [
        Fault("POST", "/reviews", 422),
        Fault("POST", "/reviews", 403),
        Fault("POST", "/reviews", 403, {"Retry-After": 0}, "secondary rate limit", times=2),
        Fault("POST", "/reviews", 502),
    ],
)
def test_refused_suggestions_fall_back_to_the_summary_once(site, fault):
    site.propose({}, ONE)
    site.github.faults.append(fault)
    expected = site.fixed_contents()
    site.bot("suggest", expect=1)
    site.bot("suggest", expect=1)
    assert len(site.github.reviews) == 1 and not site.github.comments
    accept_all(site)
    assert site.contents() == expected


def test_it_waits_as_told_and_a_5xx_after_storing_posts_nothing_more(site):
    site.propose({}, ONE)
    site.github.faults += [
        Fault("POST", "/reviews", 403, {"Retry-After": 1}, f"Slow down, {TOKEN}"),
        Fault("POST", "/reviews", 502, stores=True),
    ]
    site.bot("suggest", expect=1)
    first, second = site.github.writes
    assert second.at - first.at >= 1
    assert len(site.github.reviews) == len(site.github.comments) == 1


@pytest.mark.parametrize("token", [TOKEN, ""])
def test_a_fork_falls_back(site, token):
    site.propose({}, ONE, home="other/shop")
    site.github.read_only = True
    before = site.state()
    log = site.bot("suggest", expect=1, GITHUB_TOKEN=token)
    assert site.state() == before and not site.github.reviews
    site.assert_fell_back(log)


def test_a_bad_token_is_an_error_that_loses_nothing(site):
    site.propose({}, ONE)
    log = site.bot("suggest", expect=2, GITHUB_TOKEN="ghs_wrong_token")
    assert "401" in log and "ghs_wrong_token" not in log
    site.assert_fell_back(log)


@pytest.mark.parametrize("variables", [{}, {"GITHUB_TOKEN": "", "GITHUB_REF": ""}])
def test_a_dry_run_shows_the_review_and_writes_nothing(site, variables):
    site.propose({}, ONE)
    before = site.state()
    log = site.bot("suggest", "--dry-run", "--since=main", expect=1, **variables)
    assert f"```suggestion\n{FIXED_LINE}" in log
    assert site.state() == before and not site.github.writes
    assert [path.name for path in site.runner.iterdir()] == ["event.json"]


def test_it_posts_only_on_the_head_of_the_pull_request(site):
    site.propose({}, ONE)
    site.push({"a.py": "\n" + ONE["a.py"]}, site.clone("feature"))
    assert "has moved" in site.bot("suggest", expect=1)
    site.git("switch", "-q", "--detach", "main")
    site.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    assert "not the merge commit" in site.bot("suggest", expect=2)
    assert not site.github.writes


def test_a_shallow_clone_a_subfolder_and_no_event_file(site):
    site.propose({}, {"sub/a.py": ONE["a.py"], "other.py": ONE["a.py"]})
    clone = site.clone("feature", "--depth=1")
    site.git("switch", "-q", "--detach", cwd=clone)
    site.bot("suggest", expect=1, cwd=clone / "sub", GITHUB_EVENT_PATH="")
    assert [comment["path"] for comment in site.github.comments] == ["sub/a.py"]


def test_a_clean_pull_request_gets_no_review(site):
    site.propose({}, {"a.py": HEADER})
    site.bot("suggest", expect=0)
    assert not site.github.writes and "No findings" in site.summary


def test_what_is_missing_is_named(site):
    site.propose({}, ONE)
    assert "GITHUB_TOKEN" in site.bot("suggest", expect=2, GITHUB_TOKEN="")
    assert "pull request" in site.bot("suggest", expect=2, GITHUB_EVENT_PATH="", GITHUB_REF="")
    site.write({"httpx.py": "raise ImportError"}, site.runner)
    for mode in ("suggest", "pull-request"):
        assert "graphsafe[bot]" in site.bot(mode, expect=2, PYTHONPATH=str(site.runner))
    site.bot("commit", expect=0, PYTHONPATH=str(site.runner))
