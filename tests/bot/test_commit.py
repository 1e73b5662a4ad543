"""`bot --mode commit`, end to end with a bare remote."""

import os

import pytest

from bot_support import FIXED_LINE, HEADER, faulty, new_site
from github_stand_in import Fault
from support import FAULTY

CODE = HEADER + faulty("f")
DENIED = "echo 'Permission to acme/shop.git denied to github-actions[bot].' >&2; exit 1"


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path) as site:
        site.push({"a.py": CODE, "notes.txt": "notes\n"})
        yield site
        assert not site.github.writes


def test_it_pushes_one_commit_with_the_bytes_of_fix(site):
    site.write({"tool.py": FAULTY})
    (site.work / "tool.py").chmod(0o755)
    site.push({
        "-x.py": CODE.replace("\n", "\r\n"),
        "a b\n:*.py": ("# coding: latin-1\n# é\n" + CODE).encode("latin-1"),
    })  # fmt: skip
    expected, parent = site.fixed_contents(), site.git("rev-parse", "HEAD")
    site.write({"untracked.py": CODE})
    site.bot("commit", expect=0, GITHUB_TOKEN="")
    assert site.contents(site.clone("main")) == expected
    assert site.contents() == {**expected, "untracked.py": CODE.encode()}
    assert site.git("status", "--porcelain") == "?? untracked.py"
    assert site.remote("ls-tree", "main", "tool.py").startswith("100755")
    assert site.remote("rev-parse", "main^") == parent
    assert (
        site.remote("rev-parse", "main") == site.git("rev-parse", "HEAD") == site.outputs["commit"]
    )
    message = site.remote("log", "-1", "--format=%an%n%B")
    assert message.startswith("graphsafe\nFix 4 graph faults in 4 files\n")
    assert "In tool.py:\n- tensor-lookup in is_wanted: `label in WANTED` needs" in message
    before = site.state()
    site.bot("commit", expect=0)
    assert site.state() == before


def test_since_an_identity_and_what_has_no_safe_fix(site):
    site.git("config", "user.name", "Build")
    site.git("config", "user.email", "build@example.invalid")
    unfixable = "\n\n@tf.function\ndef g(x):\n    return open(tf.strings.join([x]).numpy())\n"
    site.push({"b.py": CODE + unfixable})
    assert "b.py:15" in site.bot("commit", "--since", "HEAD~", expect=1)
    assert site.remote("show", "--name-only", "--format=%an", "main").split() == ["Build", "b.py"]
    assert "Not fixed" in site.summary


def test_git_converts_the_line_endings_that_it_is_asked_to(site):
    clone = site.clone("main", "-c", "core.autocrlf=true")
    site.bot("commit", expect=0, cwd=clone)
    assert site.contents(site.clone("main")) == site.fixed_contents()
    assert b"sys.stdout)\r\n" in (clone / "a.py").read_bytes()


@pytest.mark.parametrize("is_staged", [False, True])
def test_a_dirty_tree_is_refused(site, is_staged):
    site.write({"notes.txt": "edited\n"})
    if is_staged:
        site.git("add", "notes.txt")
    before = site.state()
    assert "notes.txt" in site.bot("commit", expect=2)
    assert site.state() == before


def test_an_edit_that_git_was_told_to_overlook_is_not_committed(site):
    site.git("update-index", "--assume-unchanged", "a.py")
    site.write({"a.py": CODE + "PRIVATE = 1\n"})
    before = site.state()
    site.bot("commit", expect=1)
    assert site.state() == before


@pytest.mark.parametrize("how", ["advanced", "rewound", "deleted"])
def test_it_stops_if_the_branch_has_moved(site, how):
    site.git("switch", "-qc", "feature")
    site.push({"b.py": ""})
    if how == "advanced":
        site.push({"c.py": ""}, site.clone("feature"))
    else:
        site.remote("branch", "-f" if how == "rewound" else "-D", "feature")
    before = site.state()
    assert "has moved" in site.bot("commit", expect=1)
    assert site.state() == before


def test_it_stops_if_the_branch_moves_during_the_push(site):
    site.remote("branch", "other")
    site.push({"c.py": ""}, site.clone("other"))
    site.program(
        site.runner / "late", 'git -C "$1" branch -f main other; exec git receive-pack "$1"'
    )
    site.git("config", "remote.origin.receivepack", site.runner / "late")
    before = site.contents(), site.git("rev-parse", "HEAD")
    assert "has moved" in site.bot("commit", expect=1)
    assert site.remote("rev-parse", "main") == site.remote("rev-parse", "other")
    assert (site.contents(), site.git("rev-parse", "HEAD")) == before


@pytest.mark.parametrize("script, code", [(DENIED, 1), ("echo Protected branch >&2; exit 1", 2)])
def test_a_rejected_push_leaves_the_checkout_as_it_was(site, script, code):
    site.program(site.bare / "hooks/pre-receive", script)
    before = site.state()
    log = site.bot("commit", expect=code)
    assert site.state() == before
    site.assert_fell_back(log)


def test_a_branch_of_a_fork_is_not_pushed(site):
    site.propose({}, {"b.py": CODE}, home="other/shop")
    before = site.state()
    log = site.bot("commit", "--patch-file=../my.patch", expect=1)
    assert site.state() == before and (site.folder / "my.patch").exists()
    site.assert_fell_back(log)


@pytest.mark.parametrize(
    "variables",
    [
        {"CI_COMMIT_REF_NAME": "topic/x"},
        {"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "topic/x", "CI_COMMIT_REF_NAME": "other"},
        {"GITHUB_REF": "refs/heads/topic/x"},
    ],
)
def test_a_shallow_detached_checkout_takes_its_branch_from_the_service(site, variables):
    site.git("switch", "-qc", "topic/x")
    site.push({"b.py": ""})
    clone = site.clone("topic/x", "--depth=1")
    site.git("switch", "-q", "--detach", cwd=clone)
    site.bot("commit", expect=0, cwd=clone, **variables)
    assert site.contents(site.clone("topic/x")) == site.fixed_contents()


def test_a_tag_or_a_merge_commit_is_no_branch(site):
    site.propose({}, {"b.py": CODE})
    site.git("switch", "-q", "--detach", "main")
    site.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    before = site.state()
    assert "is a merge of feature" in site.bot("commit", expect=2)
    site.variables = {"GITHUB_API_URL": site.github.url}
    assert "detached" in site.bot("commit", expect=2, CI_COMMIT_TAG="v1", CI_COMMIT_REF_NAME="v1")
    assert site.state() == before


def test_a_dry_run_shows_the_commit_and_writes_nothing(site):
    def everything():
        return {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}

    before = everything()
    log = site.bot("commit", "--dry-run", expect=1)
    assert "Fix 1 graph fault in 1 file" in log and f"\n+{FIXED_LINE}" in log
    assert everything() == before


@pytest.mark.parametrize("mode", ["commit", "suggest"])
def test_nothing_of_the_repository_runs(site, mode):
    trace, tripwire = site.runner / "ran", site.runner / "tripwire"
    opens = f"open({str(trace)!r}, 'w')\n"
    modules = ("setup.py", "sitecustomize.py", "httpx.py", "graphsafe/__init__.py")
    site.propose({".gitattributes": "* filter=a=b diff=x\n"}, dict.fromkeys(modules, opens + CODE))
    site.program(tripwire, f"touch {trace}; cat")
    for hook in ("pre-commit", "commit-msg", "post-commit", "pre-push", "post-index-change", "reference-transaction"):  # fmt: skip
        (site.work / ".git/hooks" / hook).symlink_to(tripwire)
        site.git("config", "--add", "hook.mine.event", hook)  # from git 2.54
    for key in ("core.fsmonitor", "filter.a=b.clean", "filter.a=b.smudge", "gpg.program", "diff.x.textconv", "diff.external", "hook.mine.command"):  # fmt: skip
        site.git("config", key, tripwire)
    for key in ("commit.gpgSign", "push.gpgSign", "filter.a=b.required"):
        site.git("config", key, "true")
    os.utime(site.work / "a.py", (0, 0))  # so that git has to read it again
    flags = ["--dry-run"] * (mode == "suggest")
    site.bot(mode, "--since=main", *flags, expect=len(flags), GITHUB_TOKEN="")
    assert not trace.exists()
    site.git("commit", "--allow-empty", "--no-gpg-sign", "-m", "Shows that the tripwire works")
    assert trace.exists()


def test_the_credentials_in_a_url_are_not_printed(site):
    url = site.github.origin.replace("//", "//oauth2:glpat-secret@")
    site.git("remote", "set-url", "--push", "origin", f"{url}/shop.git")
    site.github.faults.append(Fault("GET", "/info/refs", 403))
    log = site.bot("commit", expect=1)
    assert "403" in log and "glpat-secret" not in log + site.summary
    site.git("remote", "set-url", "--push", "origin", site.bare.as_uri())
    site.program(site.bare / "hooks/pre-receive", f"echo Mirror {url} is down >&2; exit 1")
    log = site.bot("commit", expect=2)
    assert "is down" in log and "glpat-secret" not in log
