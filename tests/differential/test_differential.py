"""No safe change alters what a generated program computes.

`python benchmarks/differential.py` runs more seeds.
"""

import functools

import numpy as np
import pytest
import tensorflow as tf

from differential.comparing import difference
from differential.hosts import HOSTS
from differential.programs import generate
from differential.running import Raised, outcomes
from differential.trial import run_trial

SEEDS = range(60)
trial_of = functools.cache(run_trial)


@pytest.mark.parametrize("seed", SEEDS)
def test_safe_changes_keep_the_outcome(seed):
    trial = trial_of(seed)
    if trial.faults:
        pytest.fail("\n".join(map(trial.details, trial.faults)), pytrace=False)


def test_a_third_of_the_programs_are_changed():
    trials = [trial_of(seed) for seed in SEEDS]
    assert 3 * sum(bool(trial.changes) for trial in trials) >= len(trials)
    assert {change.command for trial in trials for change in trial.changes} == {"fix", "migrate"}


def test_programs_work_eagerly_on_ordinary_input():
    programs = [generate(seed) for seed in SEEDS]
    assert {program.host for program in programs} == set(HOSTS)
    for program in programs:
        (outcome,) = outcomes(program.text, program.entries[:1], eager=True)
        assert not isinstance(outcome, Raised), program.text


@pytest.mark.parametrize(
    ("old", "new", "symptom"),
    [
        (Raised("KeyError"), 1, "lost error"),
        (1, Raised("TypeError"), "new error"),
        (2**31 + 5, np.float32(2**31), "value"),
        (0.1, float(np.float32(0.1)), "value"),
        (np.float32("nan"), np.float32(1), "value"),
        (np.float32(1), np.float32("inf"), "value"),
        (True, 1, "value"),
        (np.zeros(2, "int32"), np.zeros(2, "int64"), "dtype"),
        ([np.float16(1)], np.ones(1, "float32"), "dtype"),
        (True, np.array([True]), "shape"),
        (np.zeros((0, 3)), np.zeros(0), "shape"),
    ],
)
def test_comparison_sees(old, new, symptom):
    assert difference([old], [new]).startswith(symptom)


def test_comparison_admits_what_a_graph_must_change():
    old = [[tf.constant(1.0), tf.constant(np.nan)], [], 3, 0.1]
    new = [tf.constant([1.0, np.nan]), tf.zeros([0]), tf.constant(3), tf.constant(0.1)]
    assert not difference([old, Raised("KeyError")], [new, Raised("InvalidArgumentError")])
