"""Check and fix the pinned PyPI packages, and show how the findings differ from a revision's."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from packages import PINS, download, tool

ROOT = Path(__file__).parent.parent
SONNET_TESTS = ("linear", "batch_norm", "metrics", "moving_averages", "pad", "reshape")


def graphsafe(source, folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(source / "codemods")}
    command = [sys.executable, "-P", "-m", "graphsafe", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(f"{folder.name}: {done.stderr}")
    return done.stdout


def findings(source, package):
    report = json.loads(graphsafe(source, package, "check", "--format", "json"))
    lines = {
        f"{f['path']}:{f['line']}:{f['column']} {f['rule']} (fix: {f['fix']})"
        for f in report["findings"]
    }
    return lines | {
        f"{problem['path']} skipped: {problem['reason']}" for problem in report["skipped"]
    }


def defects(folder):
    """Syntax errors and undefined names, by file."""
    command = [
        tool("ruff"),
        "check",
        "--isolated",
        "--no-cache",
        "--select",
        "F821",
        "--output-format",
        "json",
        ".",
    ]
    found = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    return Counter((problem["filename"], problem["message"]) for problem in found)


def harm_done(package, scratch, run_tests):
    copy = shutil.copytree(package, Path(scratch, package.name))
    before = defects(copy)
    print(
        " ",
        graphsafe(ROOT, copy, "fix", "--unsafe", "--statistics")
        .split("Next:")[0]
        .strip()
        .split("\n")[-1],
    )
    harm = [f"{file}: {message}" for file, message in defects(copy) - before]
    if graphsafe(ROOT, copy, "fix", "--unsafe", "--diff"):
        harm.append("a second run changes more")
    if run_tests and package.name == "dm-sonnet":
        tests = [f"sonnet/src/{name}_test.py" for name in SONNET_TESTS]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *tests], cwd=copy, capture_output=True, text=True
        )
        print(" ", done.stdout.strip().split("\n")[-1])
        harm += ["its own tests fail"] * bool(done.returncode)
    return harm


def checkout(revision, scratch):
    archive = subprocess.run(
        ["git", "archive", revision, "codemods"], cwd=ROOT, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return Path(scratch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the packages are, or are to be downloaded")
    parser.add_argument(
        "--against", metavar="REV", help="a git revision of graphsafe to compare with"
    )
    parser.add_argument("--only", nargs="+", choices=PINS, default=list(PINS))
    parser.add_argument(
        "--sonnet-tests", action="store_true", help="run dm-sonnet's tests after the fix"
    )
    options = parser.parse_args()
    harm = []
    with tempfile.TemporaryDirectory() as scratch:
        other = checkout(options.against, scratch) if options.against else None
        for name in options.only:
            package = download(options.folder, name)
            now = findings(ROOT, package)
            then = findings(other, package) if other else set()
            print(f"{name}: {len(now)} findings")
            for line in sorted(now ^ then):
                print(f"  {'+' if line in now else '-'} {line}")
            harm += [
                f"{name}: {problem}"
                for problem in harm_done(package, scratch, options.sonnet_tests)
            ]
    print("\n".join(harm) or "Every fixed file compiles, has no new undefined name, and is stable.")
    return bool(harm)


if __name__ == "__main__":
    sys.exit(main())
