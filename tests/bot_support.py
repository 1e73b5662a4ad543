"""A clone, its bare remote and a stand-in for GitHub, in which to run the installed bot."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from markdown_it import MarkdownIt

import graphsafe
from github_stand_in import REPOSITORY, TOKEN, StandIn
from support import COMMAND

HEADER = "import sys\n\nimport tensorflow as tf\n"
FIXED_LINE = "    tf.print(y, output_stream=sys.stdout)\n"
PERSON = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"))
}


def faulty(name):
    """A function whose safe fix is one line, with no import or helper."""
    return f"\n\n@tf.function\ndef {name}(x):\n    y = tf.square(x)\n    print(y.numpy())\n    return y\n"


def lookup(name):
    """A function whose safe fix needs a helper."""
    return (
        f"\n\n@tf.function\ndef {name}(x):\n    label = tf.cast(x, tf.int64)\n"
        "    return label in WANTED\n"
    )


def padding(count, name="N"):
    return "\n\n" + "".join(f"{name}{number} = {number}\n" for number in range(count))


def blocks(markdown, language):
    tokens = MarkdownIt().parse(markdown)
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def with_suggestions(data, comments):
    """What GitHub makes of a file when these suggestions are accepted."""
    lines = data.split(b"\n")
    for comment in sorted(comments, key=lambda comment: -comment["line"]):
        (text,) = blocks(comment["body"], "suggestion")
        first = comment.get("start_line", comment["line"])
        lines[first - 1 : comment["line"]] = text.encode().split(b"\n")[:-1]
    return b"\n".join(lines)


class Site:
    def __init__(self, folder, github):
        self.folder, self.github, self.bare = folder, github, github.bare
        self.work, self.runner = folder / "work", folder / "runner"
        self.runner.mkdir()
        # Nothing is inherited, so no proxy, token or git identity comes from outside.
        self.plain = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
        self.variables = {
            "GITHUB_API_URL": github.url,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_STEP_SUMMARY": str(self.runner / "summary.md"),
            "GITHUB_OUTPUT": str(self.runner / "output"),
            "RUNNER_TEMP": str(self.runner),
        }
        self.git("init", "-q", "--bare", "-b", "main", self.bare, cwd=folder)
        self.git("init", "-q", "-b", "main", self.work, cwd=folder)
        self.git("remote", "add", "origin", self.bare.as_uri())

    def git(self, *arguments, cwd=None, given=None):
        done = subprocess.run(
            ["git", *map(str, arguments)],
            cwd=cwd or self.work,
            env=self.plain | PERSON,
            input=given,
            capture_output=True,
        )
        assert not done.returncode, done.stderr
        return done.stdout.decode(errors="replace").strip()

    def remote(self, *arguments):
        return self.git(*arguments, cwd=self.bare)

    def write(self, files, into=None):
        for name, content in files.items():
            path = (into or self.work) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def push(self, files, clone=None):
        self.write(files, clone)
        self.git("add", "-A", cwd=clone)
        self.git("commit", "-qm", "Change", cwd=clone)
        self.git("push", "-q", "origin", "HEAD", cwd=clone)

    def clone(self, branch, *flags):
        clone = Path(tempfile.mkdtemp(dir=self.folder))
        self.git("clone", "-q", "-b", branch, *flags, self.bare.as_uri(), clone)
        return clone

    def program(self, path, script):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def propose(self, base, head, home=REPOSITORY):
        """Open a pull request, and set the variables of its job."""
        self.push({"README": "", **base})
        self.git("switch", "-qc", "feature")
        self.push(head)
        self.github.open_pull("feature", home=home)
        self.new_event()

    def new_event(self):
        pull = self.github.pulls[0]
        pull["head"]["sha"] = self.remote("rev-parse", "feature")
        (self.runner / "event.json").write_text(json.dumps({"pull_request": pull}))
        self.variables |= {
            "GITHUB_EVENT_PATH": str(self.runner / "event.json"),
            "GITHUB_REF": "refs/pull/1/merge",
            "GITHUB_HEAD_REF": "feature",
        }

    def bot(self, mode, *flags, expect, cwd=None, **variables):
        """Return all that it prints."""
        done = subprocess.run(
            [COMMAND, "bot", "--mode", mode, *flags],
            cwd=cwd or self.work,
            env=self.plain | self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == expect, done.stdout
        assert not re.search(f"{TOKEN}|internal error|Traceback", done.stdout), done.stdout
        return done.stdout

    def contents(self, clone=None):
        clone = clone or self.work
        files = (path.relative_to(clone) for path in clone.rglob("*") if path.is_file())
        return {str(f): (clone / f).read_bytes() for f in files if f.parts[0] != ".git"}

    def fixed_contents(self):
        """What `fix` makes of the clone."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(shutil.copytree(self.work, Path(folder, "copy")))
            assert not graphsafe.apply_fixes(graphsafe.plan_fixes(copy))
            assert self.contents(copy) != self.contents()
            return self.contents(copy)

    def state(self):
        """All that a run which changes nothing must leave as it is."""
        refs = self.git("show-ref", "--head"), self.remote("show-ref")
        return self.contents(), refs, self.git("ls-files", "-s")

    @property
    def summary(self):
        return (self.runner / "summary.md").read_text()

    @property
    def outputs(self):
        return dict(
            line.split("=", 1) for line in (self.runner / "output").read_text().splitlines()
        )

    def assert_fell_back(self, log):
        assert "\n::warning file=" in "\n" + log
        assert "tensor-print" in self.summary
        expected = self.fixed_contents()
        self.git("apply", self.outputs["patch"])
        assert self.contents() == expected


@contextmanager
def new_site(folder, prefix=""):
    with StandIn(folder / "remote.git", prefix) as github:
        yield Site(folder, github)
