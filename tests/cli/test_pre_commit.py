"""The hooks, installed and run by pre-commit itself. It needs a package index."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from reviewing import IDENTITY, SHOP, commit, git, notebook
from support import FAULTY, ROOT, fixed, project

FILES = {
    **SHOP,
    "a book.ipynb": notebook(FAULTY),
    "vendor/lib.py": FAULTY,
    "notes.txt": "Not Python.\n",
    "pyproject.toml": "[tool.graphsafe]\nexclude = ['vendor']\n",
}


def test_the_check_hook_reports_and_the_fix_hook_repairs(tmp_path):
    # pre-commit sees only what is committed, so it gets a repository of the files as they are.
    hooks = tmp_path / "hooks"
    shutil.copytree(ROOT / "codemods", hooks / "codemods", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, hooks)
    with contextlib.chdir(hooks):
        commit()
    named = [name for name in FILES if name != "main.py"]
    with project(FILES):
        commit()
        done = subprocess.run(
            [sys.executable, "-m", "pre_commit", "try-repo", hooks, "--files", *named],
            env=os.environ | IDENTITY | {"PRE_COMMIT_HOME": str(tmp_path / "home")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1, done.stdout + done.stderr
        assert git("diff", "--name-only").splitlines() == ["a book.ipynb", "helpers.py"]
        assert Path("helpers.py").read_text() == fixed(SHOP)["helpers.py"]
    check, fix = done.stdout.split("- hook id: graphsafe-")[1:]
    assert check.startswith("check\n- exit code: 1") and "3 findings in 2 files" in check
    assert "traced: Dataset.filter at main.py:12 -> is_blocked" in check
    assert fix.startswith("fix\n- files were modified") and "Fixed 3 findings in 2 files." in fix
