"""Programs and repositories for the tests of review, of --since and of the formats."""

import json
import os
import subprocess

IMPORT = "import tensorflow as tf\n"
IDENTITY = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}
# Three safe fixes in two files. Those in helpers.py need an import, and the first a helper too.
SHOP = {
    "helpers.py": """\
BLOCKED = {13, 666}


def is_blocked(account):
    return account in BLOCKED


def total(prices):
    return prices.numpy().sum()
""",
    "main.py": """\
import tensorflow as tf

from helpers import is_blocked, total


@tf.function
def peak(prices):
    return prices.numpy().max()


def main():
    accounts = tf.data.Dataset.range(5).filter(is_blocked)
    return accounts, tf.data.Dataset.from_tensors(tf.ones([3])).map(total)
""",
}
# Its one fix changes both files.
ACROSS = {
    "helpers.py": "def first(values):\n    return values.numpy()\n",
    "main.py": f"""{IMPORT}
from helpers import first


@tf.function
def mean(values: tf.Tensor):
    return first(tf.cast(values, tf.float32)).mean()
""",
}


def traced(name, *body):
    lines = "".join(f"    {line}\n" for line in body or ["return x.numpy()"])
    return f"\n\n@tf.function\ndef {name}(x):\n{lines}"


def notebook(*cells, **layout):
    code = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": cell.splitlines(True)}
        for cell in cells
    ]
    title = {"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}
    content = {"cells": [title, *code], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, **{"indent": 1, **layout}) + "\n"


def git(*arguments):
    done = subprocess.run(
        ["git", *arguments], env=os.environ | IDENTITY, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit():
    git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", "Change")
