"""Run `graphsafe verify` on small projects."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass

from support import graphsafe_command, write

PYTHON = sys.executable
_EDIT = re.compile(r"«(.*?)→(.*?)»", re.S)


def sides(text):
    """Split a program in which each edit is written «old→new»."""
    return _EDIT.sub(r"\1", text), _EDIT.sub(r"\2", text)


def commit_and_edit(files):
    """Commit the old side of each file, and leave the new side in the working tree."""
    write({name: sides(text)[0] for name, text in files.items()})
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Start")):
        subprocess.run(["git", *arguments], check=True)
    write({name: sides(text)[1] for name, text in files.items()})


@dataclass
class Verified:
    code: int
    document: dict
    output: str  # the command's own

    @property
    def functions(self):
        return {function["name"]: function for function in self.document["functions"]}

    @property
    def verdicts(self):
        return {name: function["verdict"] for name, function in self.functions.items()}


def verify(*arguments):
    done = graphsafe_command("verify", "--format", "json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    return Verified(done.returncode, json.loads(done.stdout), done.stderr)
