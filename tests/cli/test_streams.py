"""Exit codes and output where the streams, or the files' names, are unusual."""

import contextlib
import os
import pty
import subprocess

import pytest

from support import COMMAND, FAULTY, graphsafe_command, project

ESCAPE = "\x1b]0;owned\x07\x1b[5m\x9b2J"
STEERING = (
    FAULTY.replace("in WANTED", f"in WANTED  # {ESCAPE}")
    + f"""

def square(x):
    return x * x + eval("{ESCAPE}")


tf.data.Dataset.range(3).map(lambda x: tf.py_function(square, [x], tf.int64))
"""
)


def on_terminal(*arguments):
    reader, writer = pty.openpty()
    with subprocess.Popen([COMMAND, *arguments], stdout=writer, stderr=writer):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while part := os.read(reader, 65536):
                shown += part
    os.close(reader)
    return shown


@pytest.mark.parametrize(
    "arguments",
    [
        "check NAME",
        "check --format html",
        "check --format github",
        "check --format sarif",
        "check --write-baseline NAME.json",
        "check NAME.missing",
        "fix --diff NAME",
        "migrate --unsafe --diff NAME",
        "explain NAME:7",
    ],
)
def test_no_escape_code_of_a_file_reaches_the_terminal(arguments):
    name = f"a{ESCAPE}.py"
    with project({name: STEERING, f"broken{ESCAPE}.py": f"def {ESCAPE}"}):
        shown = on_terminal(*(word.replace("NAME", name) for word in arguments.split()))
    assert b"owned" in shown
    assert not [code for code in (b"\x1b]", b"\x07", b"\x1b[5m", b"\xc2\x9b") if code in shown]


@pytest.mark.parametrize("redirection, cause", [(">/dev/full", "No space"), (">&-", "closed")])
@pytest.mark.parametrize("command", ["check", "fix --diff", "rules"])
def test_an_output_that_cannot_be_written_is_a_plain_error(command, redirection, cause):
    with project({"a.py": FAULTY}):
        line = f'"$0" {command} {redirection}'
        done = subprocess.run(["sh", "-c", line, COMMAND], capture_output=True, text=True)
    [message] = done.stderr.splitlines()
    assert done.returncode == 2 and cause in message
    assert message.startswith("graphsafe: error: cannot write to standard output")


@pytest.mark.parametrize("command", ["check", "fix --diff", "migrate"])
def test_exit_zero_hides_findings_but_no_error(command):
    with project({"a.py": FAULTY, "b.py": "def"}):
        runs = [[], ["--exit-zero"], ["--exit-zero", "missing.py"]]
        codes = [graphsafe_command(*command.split(), *more).returncode for more in runs]
    assert codes == [1, 0, 2]
