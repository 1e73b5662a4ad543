"""Two versions of a file's lines are aligned whole."""

import random

import pytest

from graphsafe.inputs.alignment import opcodes


@pytest.mark.parametrize("seed", range(40))
def test_the_opcodes_turn_the_old_lines_into_the_new(seed):
    rng = random.Random(seed)
    old = [str(rng.randrange(40)) for _ in range(rng.randrange(30))]
    new = list(old)
    for _ in range(rng.randrange(5)):  # a move, or a new line
        line = new.pop(rng.randrange(len(new))) if new and rng.random() < 0.6 else "new"
        new.insert(rng.randrange(len(new) + 1), line)
    passed, rebuilt = [], []
    for tag, start, end, new_start, new_end in opcodes(old, new):
        assert (start, new_start) == (len(passed), len(rebuilt))
        passed += old[start:end]
        rebuilt += old[start:end] if tag == "equal" else new[new_start:new_end]
    assert (passed, rebuilt) == (old, new)


def test_only_the_changed_line_of_a_long_file_differs():
    old = [f"line {n}" for n in range(500)]
    changes = [each for each in opcodes(old, [*old[:7], "new", *old[8:]]) if each[0] != "equal"]
    assert changes == [("replace", 7, 8, 7, 8)]
