"""`bot --mode pull-request`, end to end with a bare remote and the stand-in for GitHub."""

import pytest

from bot_support import FIXED_LINE, HEADER, faulty, new_site
from github_stand_in import Fault

BRANCH = "graphsafe/fix-main"
CODE = HEADER + faulty("f")


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path) as site:
        site.push({"README": ""})
        site.push({"a.py": CODE})
        yield site


def scheduled(site, expect=0):
    """Each job has a fresh shallow clone."""
    return site.bot("pull-request", expect=expect, cwd=site.clone("main", "--depth=1"))


def test_one_branch_and_one_pull_request_follow_the_base_until_nothing_is_left(site):
    site.github.open_pull(BRANCH, home="other/shop")
    site.github.largest_page = 1
    site.bot("pull-request", expect=0)
    assert site.git("status", "--porcelain", "--branch") == "## main"
    foreign, pull = site.github.pulls
    assert (pull["head"]["ref"], pull["base"]["ref"]) == (BRANCH, "main")
    assert "tensor-print" in pull["body"] and site.outputs["pull-request"] == "2"
    before = site.state()
    assert "up to date" in scheduled(site)
    assert site.state() == before and len(site.github.writes) == 1

    site.push({"b.py": CODE})
    scheduled(site)
    assert site.contents(site.clone(BRANCH)) == site.fixed_contents()
    assert site.remote("rev-list", "--count", f"main..{BRANCH}") == "1"
    assert len(site.github.pulls) == 2 and "b.py" in pull["body"]

    site.push(site.fixed_contents())
    scheduled(site)
    assert (foreign["state"], pull["state"]) == ("open", "closed")
    assert site.remote("branch", "--list") == "* main"


@pytest.mark.parametrize("flags", [["-m", "Mine"], ["--amend", "--no-edit"]])
def test_the_work_of_others_on_its_branch_is_kept(site, flags):
    scheduled(site)
    theirs = site.clone(BRANCH)
    site.write({"README": "mine\n"}, theirs)
    site.git("commit", "-qa", *flags, cwd=theirs)
    site.git("push", "-qf", cwd=theirs)
    tip = site.remote("rev-parse", BRANCH)
    site.push({"b.py": CODE})
    assert "commits by others" in scheduled(site, expect=1)
    site.push(site.fixed_contents())
    scheduled(site)
    assert site.remote("rev-parse", BRANCH) == tip and len(site.github.writes) == 1


def test_a_branch_that_was_merged_with_the_work_of_others_is_used_again(site):
    scheduled(site)
    site.push({"README": "mine\n"}, site.clone(BRANCH))
    site.github.pulls[0] |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}
    site.github.pulls[0]["head"]["sha"] = site.remote("rev-parse", BRANCH)
    site.push({**site.contents(site.clone(BRANCH)), "b.py": CODE})
    scheduled(site)
    assert [pull["state"] for pull in site.github.pulls] == ["closed", "open"]
    assert site.contents(site.clone(BRANCH)) == site.fixed_contents()


def test_a_remote_that_allows_only_fast_forwards(site):
    site.remote("config", "receive.denyNonFastForwards", "true")
    scheduled(site)
    site.push({"b.py": CODE})
    scheduled(site)
    assert site.contents(site.clone(BRANCH)) == site.fixed_contents()
    assert "up to date" in scheduled(site)


@pytest.mark.parametrize("status", [502, 422])
def test_an_error_after_the_pull_request_was_stored_opens_no_other(site, status):
    site.github.faults.append(Fault("POST", "/pulls", status, stores=True))
    site.bot("pull-request", expect=0)
    assert len(site.github.pulls) == len(site.github.writes) == 1


def test_a_token_that_may_not_open_the_pull_request_fails_the_run(site):
    site.github.read_only = True
    log = site.bot("pull-request", expect=2)
    assert "Allow GitHub Actions to create" in log
    site.assert_fell_back(log)


def test_a_dry_run_writes_nothing(site):
    before = site.state()
    log = site.bot("pull-request", "--dry-run", expect=1)
    assert f"\n+{FIXED_LINE}" in log and "open a pull request" in log
    assert site.state() == before and not site.github.writes and not any(site.runner.iterdir())
