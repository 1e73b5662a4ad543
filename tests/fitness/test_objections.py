"""The code, the place and the verdict that each check gives."""

import ast
import textwrap

import pytest

from analysing import analysed, first, frames_of, module_of
from graphsafe.fitness.checks import calls, choices, effects, state
from graphsafe.fitness.checks.stale import reads
from graphsafe.fitness.objections import Fitness, spelling, verdict
from graphsafe.fitness.region import Region
from graphsafe.fitness.view import Index, View

PROGRAM = """
import cv2, random, elsewhere
log, scale = [], 1.0
def note(x):
    log.append(x)
@tf.function
def step(x):
{}
step(tf.constant(1.0))
scale = 2.0
step(tf.constant(1.0))
"""


def region_of(body):
    analysis = analysed(PROGRAM.format(textwrap.indent(body, "    ")))
    return Region(analysis, frames_of(analysis, "step"))


def named(objections):
    return {(each.cause.code, spelling(each.module, each.node)) for each in objections}


def stale_reads(region):
    return reads.check_stale_reads(region, ())


def side_effects(region):
    return effects.check_effects(region, ())


def judged(body):
    region = region_of(body)
    checks = (
        calls.check_calls,
        state.check_hazards,
        side_effects,
        stale_reads,
    )
    return [objection for check in checks for objection in check(region)]


def test_plain_ops_are_fit():
    assert (
        verdict(judged("rows = [x]\nrows.append(tf.square(x))\nreturn tf.stack(rows)"))
        is Fitness.FIT
    )


@pytest.mark.parametrize(
    ("check", "body", "code", "place", "fitness"),
    [
        (calls.check_calls, "cv2.blur(x)", "on-host", "cv2.blur", Fitness.UNFIT),
        (calls.check_calls, "elsewhere.f(x)", "code-unseen", "elsewhere.f", Fitness.UNKNOWN),
        (state.check_hazards, "x.numpy()", "needs-value", "x.numpy", Fitness.UNFIT),
        (state.check_hazards, "note(x)", "runs-once", "log.append", Fitness.UNFIT),
        (side_effects, "log[0] = 1", "runs-once", "log[0] = 1", Fitness.UNFIT),
        (
            side_effects,
            "try:\n  -x\nexcept OSError: pass",
            "lost-error",
            "try",
            Fitness.UNFIT,
        ),
        (stale_reads, "return x * scale", "stale-read", "scale = 2.0", Fitness.UNFIT),
    ],
)
def test_an_objection_has_a_code_and_a_place(check, body, code, place, fitness):
    objections = list(check(region_of(body)))
    assert named(objections) == {(code, place)}
    assert verdict(objections) is fitness


def test_unfit_outweighs_unknown():
    assert verdict(judged("elsewhere.f(x)")) is Fitness.UNKNOWN
    assert verdict(judged("elsewhere.f(x)\ncv2.blur(x)")) is Fitness.UNFIT


@pytest.mark.parametrize(
    ("statement", "codes", "fitness"),
    [
        ("x = -x", set(), Fitness.FIT),
        ("x = x * random.random()", {"other-stream"}, Fitness.UNKNOWN),
        ("log.append(1)", {"runs-once"}, Fitness.UNFIT),
        ("note(1)", {"runs-once"}, Fitness.UNFIT),
    ],
)
def test_a_branch_is_traced_once(statement, codes, fitness):
    analysis = region_of(f"if x > 0: {statement}").analysis
    branch = first(module_of(analysis).tree, ast.If)
    view = View(Index(analysis), module_of(analysis), branch)
    objections = list(effects.check_traceable_once(view, branch, branch.body, ()))
    assert {each.cause.code for each in objections} == codes
    assert verdict(objections) is fitness


@pytest.mark.parametrize(
    ("other", "codes"),
    [
        ("-x", []),
        ("None", ["python-object"]),
        ("tf.constant(1)", ["dtypes-differ"]),
        ("elsewhere.y", ["value-unseen"]),
    ],
)
def test_a_graph_chooses_between_like_tensors(other, codes):
    analysis = region_of(f"return x, {other}").analysis
    [frame] = frames_of(analysis, "step")
    view = View(Index(analysis), frame.module, frame.node)
    objections = choices.check_selectable(view, frame.result.items, "it")
    assert [each.cause.code for each in objections][:1] == codes


@pytest.mark.parametrize(
    ("result", "found"), [("y", {("python-object", "if x > 0")}), ("x", set())]
)
def test_unlike_sides_matter_only_if_the_name_is_read(result, found):
    [frame] = region_of(f"y = None\nif x > 0:\n  y = x\nreturn {result}").entries
    assert named(choices.check_branches(frame)) == found
