"""The action and the workflows to copy: valid for their service, and their scripts work."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bot_support import HEADER, faulty, new_site
from support import COMMAND, ROOT

EXAMPLES = ROOT / "examples/ci"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path) as site:
        site.propose({"old.py": HEADER + faulty("old")}, {"a.py": HEADER + faulty("f")})
        yield site


def bash(site, script, **variables):
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=site.work,
        env=site.plain | site.variables | variables,
        capture_output=True,
    ).returncode


@pytest.mark.parametrize(
    "schema, pattern",
    [
        ("github-actions", "action.yml"),
        ("github-workflows", "examples/ci/github-*.yml"),
        ("gitlab-ci", "examples/ci/gitlab-*.yml"),
    ],
)
def test_the_files_match_the_schema_of_their_service(schema, pattern):
    checker = [sys.executable, "-m", "check_jsonschema", f"--builtin-schema=vendor.{schema}"]
    done = subprocess.run([*checker, *ROOT.glob(pattern)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "mode, writes",
    [
        ("suggest", {"pull-requests"}),
        ("commit", {"contents"}),
        ("pull-request", {"contents", "pull-requests"}),
    ],
)
def test_each_workflow_asks_only_for_what_its_mode_needs(mode, writes):
    workflow = yaml.safe_load((EXAMPLES / f"github-{mode}.yml").read_text())
    assert workflow["permissions"] == {"contents": "read", **dict.fromkeys(writes, "write")}
    given = workflow["jobs"][mode]["steps"][-1].get("with", {})
    assert given.keys() <= ACTION["inputs"].keys()
    assert given.get("mode", ACTION["inputs"]["mode"]["default"]) == mode


def test_the_manual_shows_the_workflow_that_is_checked():
    shown = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())[1]
    assert yaml.safe_load(shown) == yaml.safe_load((EXAMPLES / "github-suggest.yml").read_text())


def test_the_script_of_the_action(site):
    steps = {step.get("id"): step for step in ACTION["runs"]["steps"]}
    assert not any("${{" in step.get("run", "") for step in steps.values())
    (site.runner / "graphsafe-venv").mkdir()
    (site.runner / "graphsafe-venv/bin").symlink_to(Path(COMMAND).parent)

    def action(**inputs):
        given = {name: each["default"] for name, each in ACTION["inputs"].items()}
        given |= {"token": site.variables["GITHUB_TOKEN"], "since": "main", **inputs}
        names = {
            key: re.search(r"inputs\.(\S+)", text)[1] for key, text in steps["bot"]["env"].items()
        }
        return bash(site, steps["bot"]["run"], **{key: given[name] for key, name in names.items()})

    assert action(**{"fail-on-findings": "true", "since": "", "arguments": "--dry-run\n a.py"}) == 1
    assert action(since="$(touch ran) main") == 2 and not (site.work / "ran").exists()
    assert not site.github.writes
    assert action() == 0
    assert len(site.github.comments) == 1 and "old.py" not in site.github.reviews[0]["body"]


def test_each_step_of_the_action_tells_python_where_its_library_is(site, tmp_path):
    """Outside a hosted runner's tool cache, setup-python's builds do not start without it."""
    steps = {step.get("id"): step for step in ACTION["runs"]["steps"]}
    probe = '#!/bin/sh\necho "$LD_LIBRARY_PATH" >>"$RUNNER_TEMP/seen"\n'
    python, venv = tmp_path / "x64/bin/python", site.runner / "graphsafe-venv/bin"
    for program in (python, venv / "python", venv / "graphsafe"):
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(probe)
        program.chmod(0o755)
    for name in ("install", "bot"):
        assert bash(site, steps[name]["run"], PYTHON=str(python), LD_LIBRARY_PATH="/own") == 0
    assert (site.runner / "seen").read_text().split() == [f"{tmp_path}/x64/lib:/own"] * 3


def test_the_script_for_gitlab_in_a_merged_results_pipeline(site):
    job = yaml.safe_load((EXAMPLES / "gitlab-commit.yml").read_text())["graphsafe"]
    site.git("switch", "-q", "--detach", "main")
    site.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    site.variables = {"GITHUB_API_URL": site.github.url}
    code = bash(
        site,
        "\n".join(job["script"]),
        PATH=f"{Path(COMMAND).parent}:{site.plain['PATH']}",
        CI_MERGE_REQUEST_SOURCE_BRANCH_NAME="feature",
        CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=site.git("rev-parse", "feature"),
        CI_MERGE_REQUEST_DIFF_BASE_SHA=site.git("rev-parse", "main"),
    )
    assert code == 0 and not site.github.requests
    assert site.remote("show", "--name-only", "--format=%an", "feature").split() == [
        "graphsafe",
        "a.py",
    ]
