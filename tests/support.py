"""Find the fixtures. fixtures/README.md describes their layout."""

import contextlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import graphsafe
from graphsafe import migrate

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("graphsafe"))
FAULTY = """\
import tensorflow as tf

WANTED = {1, 3}


def is_wanted(label):
    return label in WANTED


def keep(label):
    return is_wanted(label)


def main():
    return tf.data.Dataset.range(5).filter(keep)
"""
SLOW_RULES = ("changing-argument", "function-per-call", "unrolled-data")
_ROLES = ("before.py", "after.py", "expected.py")


@dataclass(frozen=True)
class Fixture:
    folder: Path

    def __str__(self):
        return f"{self.rule}/{self.folder.name}"

    @property
    def rule(self):
        return self.folder.parent.name

    @property
    def is_fixed(self):
        return (self.folder / "after.py").exists()

    @property
    def is_unsafe(self):
        return self.folder.name.endswith("-unsafe")

    @property
    def is_reported(self):
        return self.folder.name.endswith("-reported")

    def text(self, name):
        return (self.folder / name).read_text("utf-8")

    def files(self, role):
        """The program in one of its roles, with the files beside it."""
        others = [
            path.name
            for path in self.folder.iterdir()
            if path.is_file() and path.name not in _ROLES and not path.name.startswith("after.")
        ]
        changed = {
            name: f"{role}.{name}" for name in others if (self.folder / f"{role}.{name}").exists()
        }
        beside = {name: self.text(changed.get(name, name)) for name in others}
        return {"program.py": self.text(f"{role}.py"), **beside}


def fixtures(folder="fixtures"):
    return [Fixture(path.parent) for path in sorted((ROOT / folder).glob("*/*/before.py"))]


@contextlib.contextmanager
def project(files):
    """Work in a fresh folder that holds these files, given as text or bytes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write(files)
        yield Path(folder)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def findings(files, **settings):
    with project(files):
        report = graphsafe.check(settings=graphsafe.Settings(**settings) if settings else None)
    assert not report.skipped
    return report.findings


def fixed(files, unsafe=False):
    with project(files):
        plan = graphsafe.plan_fixes(unsafe=unsafe)
    assert not plan.remaining.skipped
    return {**files, **{change.path: change.after.decode() for change in plan.changes}}


def entries(files):
    """A program's docstring may name an --entry."""
    return re.findall(r"--entry ([\w:]+)", files.get("program.py", ""))


def migrated(files, unsafe=False):
    """The files after `migrate`, and its escapes."""
    with project(files):
        plan = migrate.plan(["."], graphsafe.load_settings, unsafe, entries=entries(files))
    assert not plan.skipped
    return {
        **files,
        **{change.path: change.after.decode() for change in plan.changes},
    }, plan.escapes


def graphsafe_command(*arguments, stdin=""):
    return subprocess.run([COMMAND, *arguments], input=stdin, capture_output=True, text=True)
