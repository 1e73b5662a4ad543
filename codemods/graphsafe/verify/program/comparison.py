"""Compare two whole runs: how they end, the numbers that they print and their final variables."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from graphsafe.report.text import plural
from graphsafe.verify.program.running import Execution
from graphsafe.verify.results import ProgramResult, ProgramVerdict

RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-4, 1e-6
NOISE = 30  # a difference must be so many times that between two runs of the original
SLOWER_BY, SLOWER_SECONDS = 1.1, 1.0
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan\b|inf\b)|\b(?:True|False)\b")
# Progress bars, times and addresses say nothing of the result.
_NO_RESULT = re.compile(
    r"^.*\d+/\d+.*(?:━|\[[=>.]+\]|/step|it/s).*$|\x1b\[[\d;]*\w|0x[\da-f]+|\d+:\d\d(?::\d\d)?(?:\.\d+)?"
    r"|[\d.]+(?:e[-+]?\d+)? ?(?:[mnuµ]?s|secs?|seconds?|mins?|minutes?)\b",
    re.M,
)
_TRUTH = {"True": 1.0, "False": 0.0}


class _Number(NamedTuple):
    value: float
    slack: float  # a unit of its last printed digit
    line: str


def _numbers(output: str) -> list[_Number]:
    found = []
    for line in _NO_RESULT.sub("", output.replace("\r", "\n")).split("\n"):
        for text in _NUMBER.findall(line):
            digits, _, power = text.partition("e") if text not in _TRUTH else ("", "", "")
            decimals = len(digits.partition(".")[2])
            # "0.5" may be all that there is of a number, so few digits excuse nothing.
            slack = 1.01 * 10.0 ** min(int(power or 0) - decimals, 300) if decimals > 1 else 0.0
            found.append(
                _Number(_TRUTH[text] if text in _TRUTH else float(text), slack, line.strip())
            )
    return found


def _gap(first: float, second: float) -> float:
    if first == second or (math.isnan(first) and math.isnan(second)):
        return 0.0
    return abs(first - second) if math.isfinite(first - second) else math.inf


def _allowed(size: float) -> float:
    return RELATIVE_ERROR * (size if math.isfinite(size) else 0.0) + ABSOLUTE_ERROR


def _printed_gaps(expected: list[_Number], actual: list[_Number]) -> list[float]:
    """In units of what rounding explains, with one more for a difference in their count."""
    gaps = [
        _gap(a.value, b.value) / max(_allowed(abs(a.value)), min(a.slack, b.slack))
        for a, b in zip(expected, actual, strict=False)
    ]
    return gaps + [math.inf] * (len(expected) != len(actual))


def _variable_gaps(expected: list[dict[str, Any]], actual: list[dict[str, Any]]) -> Iterator[float]:
    """A change may add variables, or make them in another order, so each takes the nearest."""
    by_shape: dict[str, list[list[float]]] = {}
    for variable in actual:
        by_shape.setdefault(str(variable["shape"]), []).append(variable["values"])
    for variable in expected:
        values, others = variable["values"], by_shape.get(str(variable["shape"]), [])
        allowed, best = _allowed(max(map(abs, values))), math.inf
        for other in others:
            if (best := min(best, max(map(_gap, values, other)) / allowed)) <= 1:
                others.remove(other)
                break
        yield best


def compare(
    original: Execution, rewritten: Execution, control: Callable[[], Execution]
) -> ProgramResult:
    """`control` runs the original again, and is called only to explain a difference."""
    verdict, detail = _verdict(original, rewritten, control)
    if not (original.has_succeeded and rewritten.has_succeeded):
        return ProgramResult(verdict, detail)
    before, after = round(original.seconds, 2), round(rewritten.seconds, 2)
    return ProgramResult(verdict, detail, before, after, float(f"{before / after:.3g}"))


def is_slower(original: Execution, rewritten: Execution) -> bool:
    """By more than a busy machine explains: on the clock and in the processor's time alike."""
    pairs = (
        (original.seconds, rewritten.seconds),
        (original.processor_seconds, rewritten.processor_seconds or math.inf),
    )
    return all(after > max(before * SLOWER_BY, before + SLOWER_SECONDS) for before, after in pairs)


def _verdict(
    original: Execution, rewritten: Execution, control: Callable[[], Execution]
) -> tuple[ProgramVerdict, str]:
    if not rewritten.has_succeeded:
        return "fails", f"it {rewritten.last_words}"
    if original.ending.status == "timed-out":
        return "inconclusive", f"the original {original.ending.detail}"
    if not original.has_succeeded:
        return "repaired", f"it runs, where the original {original.last_words}"
    expected, actual, variables = (
        _numbers(original.output),
        _numbers(rewritten.output),
        original.variables,
    )
    printed = _printed_gaps(expected, actual)
    final = list(_variable_gaps(variables, rewritten.variables))
    compared = f"{plural(len(expected), 'printed number')} and {plural(len(variables), 'variable')}"
    if not (printed or final):
        return "inconclusive", "it prints no number and makes no variable"
    if max((*printed, *final)) <= 1:
        return "equal", compared
    again = control()
    printed_noise = _printed_gaps(expected, _numbers(again.output))
    final_noise = list(_variable_gaps(variables, again.variables))
    drifts = max(final_noise, default=0) * NOISE > 1 or not again.has_succeeded
    for index, gap in enumerate(printed):
        noise = printed_noise[index] if index < len(printed_noise) else 0.0
        if noise > 1 and (drifts or noise == math.inf):
            break  # from here on the original goes its own way
        if gap > 1 and noise <= 1 and gap > NOISE * noise:
            return "differs", _misprint(expected[index : index + 1], actual[index : index + 1])
    # Where rounding sends training another way, no variable is spared, whatever this control shows.
    noises = [max(final_noise)] * len(final) if drifts and final else final_noise
    for variable, gap, noise in zip(variables, final, noises, strict=True):
        if gap > 1 and gap > NOISE * noise:
            return "differs", f"the variable `{variable['name']}` ends with other values"
    if final and max(final) <= 1:
        return "equal", f"{compared}, but for printed numbers that vary from run to run"
    if max(printed, default=math.inf) <= 1:
        return "equal", f"{compared}, which rounding alone moves as far"
    return "inconclusive", "the original does not repeat itself, or magnifies its rounding errors"


def _misprint(expected: list[_Number], actual: list[_Number]) -> str:
    wanted, got = (f"`{side[0].line[:80]}`" if side else "nothing" for side in (expected, actual))
    return f"it prints {got}, where the original prints {wanted}"
