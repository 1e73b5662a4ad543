"""Compare many runs of two random functions, which cannot agree run by run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from .compare import RELATIVE_ERROR, differ, differ_in_dtype, leaves
from .outcomes import Outcome, largest, rounding

CHANCE = 1e-7  # of one test's calling two samples of one distribution different
MAX_ITEMS = 512
MAX_LEAVES, PROJECTIONS = 8, 6


def thinned(outcome: Outcome) -> Outcome:
    """Hundreds of copies of a model's updates and gradients would not fit in memory."""
    for table in (outcome.updates, outcome.gradients):
        for name, value in table.items():
            if np.size(value) > MAX_ITEMS:
                table[name] = np.ravel(value)[:: np.size(value) // MAX_ITEMS].copy()
    return outcome


def _key(value: Any) -> Any:
    arrays = [np.asarray(leaf) for leaf in leaves(value)]
    return hash(tuple(repr(a.tolist()) if a.dtype.hasobject else a.tobytes() for a in arrays))


def vary(outcomes: list[Outcome]) -> bool:
    return len({_key([o.result, o.updates, o.effects]) for o in outcomes}) > 1


def is_telling(count: int, runs: int, chance: float = CHANCE) -> bool:
    """Whether chance is unlikely to have put `count` odd runs all on one of two sides."""
    return math.comb(runs, count) / math.comb(2 * runs, count) < chance


def compare(wanted: list[Outcome], got: list[Outcome], widths: bool) -> tuple[str, str]:
    """Return a verdict and its reason."""
    parts = [("result", [o.result for o in wanted], [o.result for o in got])]
    for field, label in (
        ("updates", "the update of `{}`"),
        ("effects", "`{}` after the call"),
        ("gradients", "the gradient with respect to `{}`"),
    ):
        tables = [getattr(outcome, field) for outcome in (*wanted, *got)]
        for name, like in {name: v for table in tables for name, v in table.items()}.items():
            runs = [table[name] if name in table else np.zeros_like(like) for table in tables]
            parts.append((label.format(name), runs[: len(wanted)], runs[len(wanted) :]))
    found = [
        _compare_leaf(*leaf, widths and where == "result")
        for where, ours, theirs in parts
        for leaf in _aligned(where, ours, theirs)
    ]
    found.append(_compare_coupling(parts[0][1], parts[0][2]))
    return min(found, key=lambda each: ("differs", "inconclusive", "equal").index(each[0]))


def _aligned(where: str, wanted: list[Any], got: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    """Take apart the structure that all the runs share."""
    runs = [*wanted, *got]
    keys: Any = ()
    if all(isinstance(run, dict) and set(run) == set(runs[0]) for run in runs):
        keys = list(runs[0])
    elif all(isinstance(run, list) and len(run) == len(runs[0]) for run in runs):
        keys = range(len(runs[0]))
    for key in keys:
        yield from _aligned(f"{where}[{key!r}]", [r[key] for r in wanted], [r[key] for r in got])
    if not keys:
        yield where, wanted, got


def _as_array(value: Any) -> Any:
    try:
        return np.asarray(value, object if isinstance(value, bytes) else None)
    except ValueError:  # ragged
        return np.concatenate([np.ravel(leaf) for leaf in leaves(value)])


def _compare_leaf(where: str, wanted: list[Any], got: list[Any], widths: bool) -> tuple[str, str]:
    runs = len(wanted)
    varying = [runs - _commonest(side)[1] for side in (wanted, got)]
    if not varying[1] and _is_a_clock(wanted):
        return "differs", f"{where}: frozen, where the original's keeps rising"
    slack = rounding(wanted[0]) * (largest(wanted[0]) + 1e-2)
    others = wanted[::-1] if varying[0] else wanted[:1]
    if not any(differ(wanted[0], run, slack=slack) for run in others):
        found = [differ(wanted[0], run, where, slack=slack, widths=widths) for run in got]
        if is_telling(sum(map(bool, found)), runs):
            return "differs", next(filter(None, found))
        return "equal", ""
    if isinstance(wanted[0], dict) or isinstance(got[0], dict):
        return "differs", differ(wanted[0], got[0], where) or f"{where}: other keys"
    ours, theirs = [_as_array(run) for run in wanted], [_as_array(run) for run in got]
    shapes = [{array.shape for array in side} for side in (ours, theirs)]
    ranks = [{len(shape) for shape in side} for side in shapes]
    is_fixed = len(shapes[0]) == 1
    if ranks[0].isdisjoint(ranks[1]) or (is_fixed and shapes[0].isdisjoint(shapes[1])):
        return "differs", f"{where}: shape {theirs[0].shape}, expected {ours[0].shape}"
    if found_dtype := differ_in_dtype(wanted[0], got[0], where, widths):
        return "differs", found_dtype
    if not varying[1]:
        if is_telling(varying[0], runs, 100 * CHANCE):
            return "differs", f"{where}: frozen, the same in {runs} runs, where the original varies"
        if varying[0] > runs // 20 or differ(_commonest(wanted)[0], got[0], widths=False):
            return "inconclusive", f"{where}: too few runs to tell whether its draw is frozen"
    return _compare_spread(where, ours, theirs)


def _is_a_clock(runs: list[Any]) -> bool:
    """Its readings are too close together to differ by more than rounding does."""
    is_time = all(isinstance(run, (float, np.floating)) for run in runs)
    return is_time and runs == sorted(runs) and len(set(runs)) > 10


def _commonest(runs: list[Any]) -> tuple[Any, int]:
    """The run that recurs most, and how often it does."""
    keys = list(map(_key, runs))
    key = max(set(keys), key=keys.count)
    return runs[keys.index(key)], keys.count(key)


def _compare_spread(where: str, wanted: list[Any], got: list[Any]) -> tuple[str, str]:
    runs, arrays = len(wanted), [*wanted, *got]
    error = max(RELATIVE_ERROR.get(array.dtype.name, 0.0) for array in (wanted[0], got[0])) / 10
    is_text = any(array.dtype.kind in "OSU" for array in arrays)
    if is_text:
        words = sorted({repr(item) for array in arrays for item in array.ravel().tolist()})
        rank = {word: index for index, word in enumerate(words)}
        arrays = [np.array([rank[repr(item)] for item in a.ravel().tolist()]) for a in arrays]
    measures = np.array([_measures(array) for array in arrays])
    ours, theirs = measures[:runs], measures[runs:]
    margin = error * np.abs(measures[:, :2]).max()
    for first, second in ((ours, theirs), (theirs, ours)):
        beyond = max(
            np.sum(first[:, 0] < second[:, 0].min() - margin),
            np.sum(first[:, 1] > second[:, 1].max() + margin),
        )
        if is_telling(int(beyond), runs):
            spans = [f"{side[:, 0].min():.6g} to {side[:, 1].max():.6g}" for side in (theirs, ours)]
            ranges = "other values" if is_text else f"range {spans[0]}, expected {spans[1]}"
            return "differs", f"{where}: {ranges}"
    for index, name in enumerate(("mean", "spread", "order", "size", "count of NaNs"), 2):
        distance = _distance(ours[:, index], theirs[:, index], margin if index < 5 else 0.0)
        if 2 * math.exp(-runs * distance**2) < CHANCE:  # Kolmogorov and Smirnov's bound
            return "differs", f"{where}: the draws differ in {name}"
    return "equal", ""


def _measures(array: Any) -> list[Any]:
    flat = np.real(array).astype(np.float64).ravel()
    values = flat[np.isfinite(flat)] if np.isfinite(flat).any() else np.zeros(1)
    tilt = np.mean(values * np.linspace(-1, 1, values.size))
    odd = np.sum(~np.isfinite(flat))
    return [values.min(), values.max(), values.mean(), values.std(), tilt, flat.size, odd]


def _distance(first: Any, second: Any, margin: float) -> float:
    """The widest gap between two cumulative distributions, give or take rounding."""
    first, second = np.sort(first), np.sort(second)
    gaps = [
        np.searchsorted(a, a, "right") - np.searchsorted(b, a + margin, "right")
        for a, b in ((first, second), (second, first))
    ]
    return float(max(np.max(gaps), 0) / len(first))


def _compare_coupling(wanted: list[Any], got: list[Any]) -> tuple[str, str]:
    """An image and its mask may each flip half the time, and still not flip together."""
    runs, features = len(wanted), [_features(run) for run in (*wanted, *got)]
    if len({len(each) for each in features}) > 1:
        return "equal", ""
    sides = np.array(features[:runs]), np.array(features[runs:])
    used = [i for i in range(len(features[0])) if all(_varies_often(side[:, i]) for side in sides)]
    if len(used) < 2:
        return "equal", ""
    ours, theirs = (
        np.corrcoef([_ranks(side[:, i]) for i in used]).clip(-0.99, 0.99) for side in sides
    )
    deviations = np.abs(np.arctanh(ours) - np.arctanh(theirs)) * math.sqrt(
        (runs - 3) / 2
    )  # Fisher's
    if np.any((deviations > 8) & (np.abs(ours - theirs) > 0.5)):
        return "differs", "result: its parts do not vary together as the original's do"
    return "equal", ""


def _features(result: Any) -> list[float]:
    """Of each array, its mean and some fixed projections of its pattern."""
    found = []
    for leaf in leaves(result)[:MAX_LEAVES]:
        array = np.asarray(leaf)
        if array.dtype.kind in "biuf" and array.size:
            flat = np.nan_to_num(
                array.astype(np.float64).ravel()[:: array.size // 5000 + 1], False, 0, 0, 0
            )
            spread = flat.std() if flat.std() > 1e-3 * np.abs(flat).max() else np.inf
            pattern = (flat - flat.mean()) / spread / math.sqrt(flat.size)
            mean = flat.mean() if abs(flat.mean()) > 1e-3 * np.abs(flat).max() else 0.0
            found += [mean, *(_directions(flat.size) @ pattern + 1)]
    return found


@lru_cache(maxsize=16)
def _directions(size: int) -> Any:
    return np.random.default_rng(0).normal(size=(PROJECTIONS, size))


def _varies_often(values: Any) -> bool:
    """Rounding, or a draw that is rare, would couple two features by chance."""
    low, high = np.quantile(values, [0.15, 0.85])
    return bool(high - low > 1e-2 * max(abs(low), abs(high)))


def _ranks(values: Any) -> Any:
    """Values that differ only by rounding share one."""
    rounded = np.round((values - values.min()) / np.ptp(values), 3)
    ordered = np.sort(rounded)
    return np.searchsorted(ordered, rounded, "left") + np.searchsorted(ordered, rounded, "right")
