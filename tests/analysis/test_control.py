"""Branches and loops on tensors: a finding where the real graph goes wrong, and none elsewhere."""

import textwrap

import pytest

from execution import difference, run
from support import findings, fixed

# Each is the body of `f(x)`, with the rule that reports it and whether `--unsafe` repairs it.
FAULTS = {
    "None in a result": ("branch-mismatch", False, "if x > 0:\n return x, None\nreturn -x, None"),
    "falls off the end": ("branch-mismatch", False, "if x > 0:\n return x"),
    "None in an expression": ("branch-mismatch", False, "return x if x > 0 else None"),
    "a pair or a tensor": ("branch-mismatch", False, "if x > 0:\n return x, x\nreturn x"),
    "a list or a tuple": ("branch-mismatch", False, "if x > 0:\n return x, x\nreturn [x, x]"),
    "other keys": ("branch-mismatch", False, "y = {'a': x}\nif x > 0:\n y = {'b': x}\nreturn y"),
    "an empty list": ("branch-mismatch", False, "y = []\nif x > 0:\n y = x[None]\nreturn y"),
    "two functions": ("branch-mismatch", False, "return (tf.sin if x > 0 else tf.cos)(x)"),
    "two dtypes": ("branch-mismatch", False, "return x if x > 0 else tf.constant(1)"),
    "None in the last of three": (
        "branch-mismatch",
        True,
        """
        if x > 1:
            y = tf.stack([x, x])
        elif x > 0:
            y = tf.ones(2)
        else:
            y = None
        return x if y is None else tf.reduce_sum(y)
        """,
    ),
    "None until a Python loop finds one": (
        "branch-mismatch",
        True,
        """
        found = None
        for limit in (1.0, 2.0):
            if x > limit:
                found = x - limit
        if found is not None and found > 0:
            x = found
        return x
        """,
    ),
    "a product that starts as None": (
        "loop-variable",
        True,
        "y = None\nfor _ in tf.range(3):\n y = x if y is None else y * x\nreturn y",
    ),
    "None before a dataset": (
        "loop-variable",
        False,
        "y = None\nfor _ in tf.data.Dataset.range(3):\n y = x\nreturn y",
    ),
    "unset before a dataset": (
        "loop-variable",
        False,
        "for _ in tf.data.Dataset.range(3):\n y = x\nreturn y",
    ),
    "a list that grows by +": (
        "loop-variable",
        True,
        "y = []\nfor _ in tf.range(3):\n x += 1\n y = [x] + y\nreturn tf.stack(y)",
    ),
    "an error that starts as a number": (
        "tensor-loop",
        True,
        "error = 1.0\nwhile error > 0.1:\n x = x / 2\n error = tf.abs(x)\nreturn x",
    ),
    "a break in an else": (
        "tensor-loop",
        True,
        "for _ in range(5):\n if x > 1:\n  x -= 1\n else:\n  break\nreturn x",
    ),
    "a flag compared with False": (
        "tensor-identity",
        True,
        "seen = False\nif x > 0:\n seen = True\nreturn -x if seen is False else x",
    ),
    "a recursion that multiplies": (
        "tensor-recursion",
        False,
        "return x * f(x - 1) if x > 1 else x",
    ),
    "sorted": ("builtin-on-tensor", False, "return sorted([x, -x])"),
    "a key": ("builtin-on-tensor", False, "return max([1, 2], key=lambda n: x * n)"),
    "filter": ("builtin-on-tensor", False, "return list(filter(lambda v: v > 0, [x, -x]))"),
    "count": ("builtin-on-tensor", True, "return [x > 0, x > 1].count(True)"),
}
WORKING = {
    "a None that is not read": "y = None\nif x > 0:\n y = x * 2\n x = y\nreturn x",
    "a name that each branch sets first": """
        same = lambda v: v
        if x > 0:
            y = (x, x)
            x = y[0]
        if x > 1:
            y = x + 1
            x = y
        return same(x)
        """,
    "the first pass is Python's": """
        best = None
        for i in range(3):
            if i == 0 or x > best:
                best = x + i
        return best
        """,
    "None in a Python loop": """
        best = None
        for i in range(3):
            if best is None or x + i > best:
                best = x + i
        return best
        """,
    "one setting shapes both sides": """
        both = len(os.sep) > 1
        if x > 0:
            if both:
                return x, x
            return x
        if both:
            return -x, x
        return -x
        """,
    "a Python None before the test": "if len(os.sep) > 1:\n return None\nreturn x if x > 0 else -x",
    "keys in another order": "return {'a': x, 'b': 1} if x > 0 else {'b': 2, 'a': -x}",
    "a sum that starts as None": "y = None\nfor _ in tf.range(3):\n y = x if y is None else y + x\nreturn y",
    "unset before a range": "for _ in tf.range(3):\n y = x\nreturn y",
    "a list of one length": "s = [x, x]\nfor _ in tf.range(2):\n s = s[1:] + [s[0] + s[1]]\nreturn s",
    "a test that is a tensor at once": """
        done = False
        while x > 0.1 and not done:
            x = x / 2
            done = x < 0.6
        return x
        """,
    "a break of the inner loop": """
        for _ in range(2):
            for _ in tf.range(3):
                if x > 3:
                    break
                x += 1
        return x
        """,
    "a static key": "return max([x, x[None]], key=lambda t: len(t.shape))",
    "a filter for None": "return list(filter(lambda v: v is not None, [x, None, x]))",
    "a count of None": "return [x, x + 1].count(None)",
}


def program(body):
    lines = textwrap.dedent(body).strip("\n").splitlines()
    if not body.startswith("\n"):  # one space stands for one level
        lines = [" " * 3 * (len(line) - len(line.lstrip())) + line for line in lines]
    text = textwrap.indent("\n".join(lines), "    ")
    return {
        "program.py": f"import os\nimport tensorflow as tf\n\n@tf.function\ndef f(x):\n{text}\n\n"
        "def main():\n    return f(tf.constant(2.5)), f(tf.constant(-2.0))\n"
    }


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_real_and_found(name):
    rule, is_repaired, body = FAULTS[name]
    files = program(body)
    assert {finding.rule for finding in findings(files)} == {rule}
    wanted = run(files, eager=True)
    assert not wanted.error
    if rule != "tensor-recursion":  # its fixture shows that, and it is slow
        assert difference(wanted, run(files, eager=False))
    after = fixed(files, unsafe=True)
    assert (after != files) == is_repaired
    if is_repaired:
        assert not difference(wanted, run(after, eager=False))
        assert not findings(after)


@pytest.mark.parametrize("name", WORKING)
def test_look_alike_works_and_is_left_alone(name):
    files = program(WORKING[name])
    assert not findings(files)
    assert not difference(run(files, eager=True), run(files, eager=False))
