"""Each loop over segments is migrated, and then does what NumPy does on seeded inputs."""

import runpy
import textwrap
import warnings

import numpy as np
import pytest
import tensorflow as tf

from support import fixed, migrated

PROGRAM = """\
import itertools

import numpy as np
import tensorflow as tf


def reduce(x, n):
{body}


@tf.function(input_signature=[tf.TensorSpec({shape}, tf.{dtype}), tf.TensorSpec([None], tf.int32)])
def run(x, n):
    return {call}
"""
PAIRS = "for a, b in zip(n[:-1], n[1:])"


def listed(item, clause=PAIRS, dtype="np.float64"):
    return f"return np.array([{item} {clause}], {dtype})"


def case(body, dtype="float32", rank=1, result="float64", labels=False):
    return body, dtype, rank, result, labels


CASES = {
    **{
        f"{name}-of-{dtype}": case(listed(f"x[a:b].{name}()"), dtype)
        for name in ("sum", "mean", "max", "min", "prod")
        for dtype in ("float32", "int32")
    },
    "mean-of-float64": case(
        listed("np.mean(x[a:b])", "for a, b in itertools.pairwise(n)"), "float64"
    ),
    "sum-of-bytes": case(listed("x[a:b].sum()", dtype="np.int64"), "uint8", result="int64"),
    "length": case(listed("len(x[a:b])", dtype="np.int64"), result="int64"),
    "count": case(listed("(x[a:b] > 0).sum()", dtype="np.int64"), result="int64"),
    "count-nonzero": case(listed("np.count_nonzero(x[a:b])")),
    "rows": case(listed("x[a:b].mean(axis=0)") + ".reshape(-1, 2)", rank=2),
    "all-axes": case(listed("x[a:b].mean()"), rank=2),
    "mask-of-all-axes": case(listed("x[a:b][x[a:b] > 0].sum()"), rank=2),
    "mask-with-a-fraction": case(listed("x[a:b][x[a:b] > 0.5].sum()"), "int32"),
    "default-by-bounds": case(listed("x[a:b].mean() if b > a else -1.0")),
    "maximum-by-bounds": case(listed("x[a:b].max() if b > a else -1.0")),
    "default-first": case(listed("7.0 if not len(x[a:b]) else x[a:b].min()")),
    "default-for-few": case(listed("x[a:b].sum() if len(x[a:b]) >= 2 else np.nan")),
    "offsets": case(listed("x[n[i] : n[i + 1]].sum()", "for i in range(len(n) - 1)")),
    "offsets-from-one": case(listed("x[n[i - 1] : n[i]].sum()", "for i in range(1, len(n))")),
    "offsets-may-run-out": case(listed("x[n[i] : n[i + 1]].sum()", "for i in range(n.sum())")),
    "running-start": case("""
        out = []
        start = 0
        for size in n:
            out.append(x[start : start + size].mean())
            start += size
        return np.array(out, np.float64)
        """),
    "start-is-the-last-end": case("""
        start = 1
        out = np.zeros(len(n))
        for i, end in enumerate(np.cumsum(n)):
            out[i] = x[start:end].sum()
            start = end
        return out
        """),
    "two-outputs": case("""
        low = np.full(len(n), -1.0)
        high = np.ones(len(n))
        start = 0
        for i, size in enumerate(n):
            end = start + size
            part = x[start:end]
            part = part[~np.isnan(part)]
            if part.size:
                low[i] = part.min()
                high[i] = part.max()
            start = end
        return high - low
        """),
    "loop-ends-early": case(
        """
        edges = np.cumsum(np.pad(n, (1, 0)))
        out = np.zeros((n.shape[0],), dtype=np.float32)
        for i, a, b in zip(range(n.sum()), edges[:-1], edges[1:]):
            kept = x[a:b][np.where(x[a:b] != 0.0)[0]]
            out[i] = np.mean(kept) if len(kept) > 0 else 0.0
        return out
        """,
        result="float32",
    ),
    "buffer-of-another-length": case("""
        out = np.full(3, 9.0)
        for i, (a, b) in enumerate(zip(n[:-1], n[1:])):
            out[i] = x[a:b].sum()
        return out
        """),
    "buffer-from-offsets": case("""
        out = np.empty(len(n) - 1)
        for i in range(len(n) - 1):
            out[i] = x[n[i] : n[i + 1]].mean()
        return out
        """),
    "skips-empty-rows": case(
        """
        edges = np.concatenate([[0], np.cumsum(n)])
        out = np.zeros((len(n), x.shape[1]))
        for i in range(len(n)):
            rows = x[edges[i] : edges[i + 1]]
            if len(rows) == 0:
                continue
            out[i] = rows.max(axis=0)
        return out
        """,
        rank=2,
    ),
    "mask-of-another-array": case("""
        valid = x * x > 1
        out = []
        for a, b in zip(n[:-1], n[1:]):
            kept = x[a:b][valid[a:b]]
            if len(kept):
                value = float(kept.mean())
            else:
                value = 0.5
            out.append(value)
        return np.array(out)
        """),
    "constant-bounds": case(
        "edges = np.array([0, 2, 2, 5])\n"
        + listed("x[a:b].sum()", "for a, b in zip(edges[:-1], edges[1:])")
    ),
    "windows": case(listed("x[i * 3 : (i + 1) * 3].mean()", "for i in range(len(n))")),
    "list-stays-in-use": case("""
        sums = [x[a:b].sum() for a, b in zip(n[:-1], n[1:])]
        return np.array(sums[::-1], np.float64) * len(sums)
        """),
    "labels": case(listed("x[n == k].mean()", "for k in range(4)"), labels=True),
    "labels-from-one": case(listed("x[k == n].prod()", "for k in range(1, 30)"), labels=True),
    "labels-of-rows": case(listed("x[n == k].sum(0)", "for k in range(40)"), rank=2, labels=True),
    "labels-counted": case(listed("(n == k).sum()", "for k in range(len(x))"), labels=True),
    "labels-give-the-count": case(
        """
        groups = n.max() + 1
        out = np.zeros(groups)
        for k in range(groups):
            out[k] = np.mean(x[n == k])
        return out / 2
        """,
        labels=True,
    ),
    "labels-with-a-mask": case(
        """
        out = np.zeros(20)
        for k in range(20):
            mask = (n == k) & (x > 0)
            if mask.any():
                out[k] = x[mask].max()
        return out
        """,
        labels=True,
    ),
}
# Each is near one of the loops above, and means something else.
OTHERS = {
    "step": listed("x[a:b:2].sum()"),
    "indices": listed("x[a:b][n[a:b]].sum()"),
    "mask-from-the-segment": listed("x[a:b][x[a:b] > x[a:b].mean()].sum()"),
    "mask-of-other-rows": listed("x[a:b][x[a + 1 : b + 1] > 0].sum()"),
    "cut-to-integers": listed("x[a:b].mean()", dtype="np.int32") + " * 1.0",
    "start-is-read-later": """
        out = []
        start = 0
        for size in n:
            out.append(x[start : start + size].sum())
            start += size
        return np.array(out, np.float64) + start
        """,
    "start-stays-behind": """
        out = np.zeros(len(n))
        start = 0
        for i, size in enumerate(n):
            if size < 2:
                continue
            out[i] = x[start : start + size].sum()
            start += size
        return out
        """,
    "segment-is-changed": """
        x = x.copy()
        out = np.zeros(len(n) - 1)
        for i, (a, b) in enumerate(zip(n[:-1], n[1:])):
            part = x[a:b]
            out[i] = part.sum()
            part += 1
        return out
        """,
    "offset-behind-a-test": listed(
        "x[n[i] : n[i + 1]].sum() if i < 2 else 0.0", "for i in range(len(x))"
    ),
    "default-widens-the-array": """
        x = x.astype(np.uint8)
        peaks = [x[a:b].max() if b > a else 0 for a, b in zip(n[:-1], n[1:])]
        return np.array(peaks) * 200 / 3
        """,
    "reads-its-buffer": """
        out = np.ones(len(n))
        for i, (a, b) in enumerate(zip(n[:-1], n[1:])):
            out[i] = out[a:b].sum()
        return out
        """,
}
ON_TENSORS = {
    **{name: f"tf.reduce_{name}(x[a:b])" for name in ("sum", "mean", "max", "min", "prod")},
    "masked": "tf.reduce_sum(tf.boolean_mask(x[a:b], x[a:b] > 0))",
}


def program(body, dtype="float32", rank=1, result="float64"):
    text = PROGRAM.format(
        body=textwrap.indent(textwrap.dedent(body).strip(), "    "),
        shape=[None, 2][:rank],
        dtype=dtype,
        call=f"tf.numpy_function(reduce, [x, n], tf.{result})" if result else "reduce(x, n)",
    )
    return {"program.py": text}


def loaded(files, folder):
    """AutoGraph reads the source of what it converts."""
    path = folder / f"program_{len(list(folder.iterdir()))}.py"
    path.write_text(files["program.py"])
    return runpy.run_path(str(path))


def inputs(dtype, rank, labels):
    draw = np.random.default_rng(0)
    for turn in range(240):
        x = draw.integers(-2, 4, (draw.integers(0, 14), 2)[:rank]).astype(dtype)
        if dtype.startswith("float"):
            x *= draw.uniform(0.5, 1.5, x.shape).astype(dtype)
            odd = draw.random(x.shape) < (0.3 if turn % 4 == 0 else 0)
            x[odd] = draw.choice([np.nan, np.inf, -np.inf], odd.sum())
        n = draw.integers(-3 if turn % 3 == 0 else 0, 6, len(x) if labels else draw.integers(0, 7))
        yield x, (np.cumsum(n) if turn % 2 and not labels else n).astype("int32")


def outcome(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        try:
            return np.asarray(function(*arguments))
        except (ValueError, IndexError, tf.errors.InvalidArgumentError):
            return None


def assert_agree(expected, actual, samples):
    results = 0
    for x, n in samples:
        want, got = outcome(expected, x, n), outcome(actual, x, n)
        assert (want is None) == (got is None), (x, n, want, got)
        if want is not None:
            assert want.shape == got.shape, (x, n)
            assert want.dtype == got.dtype or not want.size
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, err_msg=f"{x} {n}")
            results += bool(want.size)
    assert results >= 10


@pytest.mark.parametrize("name", CASES)
def test_migrated_loop_agrees_with_numpy(name, tmp_path):
    body, dtype, rank, result, labels = CASES[name]
    before = program(body, dtype, rank, result)
    after, [escape] = migrated(before)
    assert escape.status == "removed", escape
    assert "unsorted_segment" in after["program.py"]
    old, new = loaded(before, tmp_path), loaded(after, tmp_path)
    assert_agree(old["reduce"], new["run"], inputs(dtype, rank, labels))


@pytest.mark.parametrize("name", OTHERS)
def test_other_loop_keeps_its_escape(name):
    before = program(OTHERS[name])
    assert migrated(before, unsafe=True)[0] == before


@pytest.mark.parametrize("name", ON_TENSORS)
def test_fixed_loop_agrees_with_eager_code(name, tmp_path):
    before = program(f"return tf.stack([{ON_TENSORS[name]} {PAIRS}])", result="")
    after = fixed(before)
    assert "unsorted_segment" in after["program.py"]
    old, new = loaded(before, tmp_path), loaded(after, tmp_path)
    samples = (map(tf.constant, each) for each in inputs("float32", 1, False))
    assert_agree(old["reduce"], new["run"], samples)


def test_rank_that_is_out_of_sight_is_a_doubt_and_is_checked(tmp_path):
    [text] = program(CASES["loop-ends-early"][0], result="float32").values()
    before = {"program.py": text.replace("TensorSpec([None],", "TensorSpec(None,")}
    after, [escape] = migrated(before, unsafe=True)
    assert (escape.status, escape.safety) == ("removed", "unsafe")
    assert "rank-unseen" in escape.causes
    old, new = loaded(before, tmp_path), loaded(after, tmp_path)
    assert_agree(old["reduce"], new["run"], inputs("float32", 1, False))
    with pytest.raises(tf.errors.InvalidArgumentError):
        new["run"](np.ones((3, 2), "float32"), [1, 2])


def test_indices_of_another_arrays_mask_are_a_doubt():
    before = program(listed("x[np.where(n == k)].sum()", "for k in range(40)"))
    after, [escape] = migrated(before)
    assert after == before
    assert (escape.safety, escape.causes) == ("unsafe", ("error-differs",))


def test_long_float32_segment_does_not_drift(tmp_path):
    run = loaded(migrated(program(listed("x[a:b].mean()")))[0], tmp_path)["run"]
    x = np.full(10**6, 0.1, "float32")
    np.testing.assert_allclose(run(x, [0, len(x)]), [x.mean()], rtol=1e-6)
