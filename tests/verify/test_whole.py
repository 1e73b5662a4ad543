"""`verify --whole` gives a driver its verdict. These programs need no TensorFlow, and so are quick."""

import pytest

from support import graphsafe_command, project
from verifying import PYTHON, commit_and_edit, verify

HEAD = "import os, random, sys, time\nimport numpy as np\n\nstart = time.time()\n"
SAME = "total = sum(«[1, 2]→(1, 2)»)\n"
CASES = {
    "draws-are-seeded": (
        SAME + "print(total, random.random(), np.random.rand(), np.random.default_rng().random())",
        ("equal", "4 printed numbers"),
    ),
    "times-are-no-result": (
        SAME + "print(total, f'took {time.time() - start} s at {time.strftime(\"%X\")}')",
        ("equal", "1 printed number"),
    ),
    "last-digit-may-round": ("x = float(«0.12344→0.12346»)\nprint(f'{x:.4f}')", ("equal", "")),
    "other-number": (
        "x = float(«0.5→0.6»)\nprint('loss', x)",
        ("differs", "it prints `loss 0.6`, where the original prints `loss 0.5`"),
    ),
    "fewer-numbers": ("for n in range(«3→2»):\n    print(n)", ("differs", "it prints nothing")),
    "other-number-after-one-that-varies": (
        "x = int(«1→2»)\nprint(os.getpid())\nprint(x)",
        ("differs", "it prints `2`"),
    ),
    "does-not-repeat": (
        SAME + "print(int.from_bytes(os.urandom(4), 'big'))",
        ("inconclusive", "does not repeat itself"),
    ),
    "nothing-to-compare": (SAME, ("inconclusive", "prints no number")),
    "now-fails": ("x = int(«'1'→'one'»)\nprint(x)", ("fails", "ValueError: invalid literal")),
    "now-runs": ("x = int(«'one'→'1'»)\nprint(x)", ("repaired", "ValueError: invalid literal")),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    program, (verdict, words) = CASES[name]
    with project({}):
        commit_and_edit({"run.py": HEAD + program + "\n"})
        verified = verify("--whole", "--against", "HEAD", "--", PYTHON, "run.py")
    assert verified.document["program"]["verdict"] == verdict
    assert words in verified.document["program"]["detail"]
    assert verified.code == (verdict not in ("equal", "repaired"))


def test_the_program_leads_the_table():
    with project({}):
        commit_and_edit({"run.py": SAME + "print(total)\n"})
        done = graphsafe_command("verify", "--whole", "--against", "HEAD", "--", PYTHON, "run.py")
    lines = done.stdout.splitlines()
    assert lines[0] == "Whole program: equal (1 printed number and 0 variables)."
    assert lines[1].startswith("Speed-up: ")
    assert done.stderr.startswith("The command will run up to 4 times.")
