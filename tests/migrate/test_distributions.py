"""Steps that use TensorFlow Probability, which CI installs beside TensorFlow 2.15."""

import pytest

from execution import difference, run
from graphsafe.knowledge.probability import RECORDS
from support import migrated

pytest.importorskip("tensorflow_probability")

PROGRAM = """\
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd = tfp.distributions


def main():
    {first}
    a = tf.Variable([[0.1, 0.2, 0.7], [0.3, 0.3, 0.4]], dtype=tf.{dtype})
    seen = []
    for i in range(3):
        value = {value}
        with tf.GradientTape() as tape:
            d = tfd.{made}
            results = [{results}]
            loss = tf.reduce_sum(results[0])
        a.assign_sub(0.01 * tape.gradient(loss, a))
        seen.append(results)
    return seen
"""
SHARES = "np.array([[0.2, 0.3, 0.5], [0.1, 0.6, 0.3]]) + i / 100"
MADE = {
    **{f"{name}(a, a + 1)": SHARES for name in ("Normal", "LogNormal", "Laplace", "Logistic")},
    **{f"{name}(a, a + 1)": SHARES for name in ("Beta", "Gamma", "MultivariateNormalDiag")},
    "Uniform(a - 1, a * 2 + 1)": SHARES,
    "Independent(tfd.Normal(a, 1.0), 1)": SHARES,
    "Independent(tfd.Bernoulli(logits=a), 1)": SHARES,
    "Bernoulli(probs=a)": SHARES,
    "OneHotCategorical(a)": "np.eye(3)[[i, 0]]",
    "Categorical(probs=a)": "np.array([i, 0])",
}
ALWAYS = "d.log_prob(value), d.prob(value), d.entropy(), tf.shape(d.sample())"
STATISTICS = (
    "d.log_prob(value), d.mean(), d.stddev(), d.variance(), d.mode(), "
    "d.kl_divergence(d), d.cross_entropy(d), tfd.kl_divergence(d, d)"
)


def files(made="Normal(a, a + 1)", results=ALWAYS, dtype="float32", first=""):
    text = PROGRAM.format(made=made, value=MADE[made], results=results, dtype=dtype, first=first)
    return {"program.py": text}


def assert_converted(before):
    after, [escape] = migrated(before)
    assert escape.status == "removed"
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))


@pytest.mark.parametrize("made", MADE)
def test_each_distribution_takes_an_array_as_it_did(made):
    assert_converted(files(made))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_statistics(dtype):
    assert_converted(files(results=STATISTICS, dtype=dtype))


def test_every_record_is_run_here():
    text = " ".join((*MADE, ALWAYS, STATISTICS))
    assert not [name for name, _ in RECORDS if f"{name.rpartition('.')[2]}(" not in text]


def test_a_seeded_sample_is_not_safe():
    _, [escape] = migrated(files(first="tf.random.set_seed(1)"))
    assert (escape.status, escape.causes) == ("kept", ("other-stream",))


def test_a_method_without_a_record_holds_the_step():
    _, [escape] = migrated(files(results="d.log_prob(a), d.quantile(a)"), unsafe=True)
    assert escape.held_by.call == "d.quantile"
