"""A failed attempt leaves no trace in the draft or the plan."""

import copy

import pytest

from analysing import analysed, module_of
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.core.draft import Draft, OtherWidth, Workshop
from graphsafe.lowering.lift.translate import Translator

CONTAINERS = list | dict | set


@pytest.fixture
def writer():
    analysis = analysed("x = 1")
    module = module_of(analysis)
    made = Translator(Draft(Workshop(analysis)), module, module.tree.body[-1])
    made.plan.prelude = []
    write_everywhere(made, "earlier")
    return made


def fields_of(writer):
    return {**vars(writer.draft), **vars(writer.plan)}


def snapshot(writer):
    fields = fields_of(writer).items()
    return {name: copy.copy(v) if isinstance(v, CONTAINERS) else v for name, v in fields}


def write_everywhere(writer, mark):
    for held in fields_of(writer).values():
        if isinstance(held, list):
            held.append(mark)
        elif isinstance(held, dict):
            held.update(dict.fromkeys([*held, mark], mark))
        elif isinstance(held, set):
            held.add(mark)


def test_a_failed_attempt_restores_every_field(writer):
    before = snapshot(writer)
    with writer.attempt(Refusal):
        write_everywhere(writer, "later")
        writer.batched = True
        raise writer.refusal(Cause.NO_GRAPH_FORM, "no")
    assert snapshot(writer) == before
    assert not writer.batched


def test_every_other_field_is_immutable(writer):
    others = {name: v for name, v in fields_of(writer).items() if not isinstance(v, CONTAINERS)}
    mutable = [name for name, v in others.items() if not isinstance(v, frozenset | tuple | bool)]
    assert mutable == ["workshop"]


def test_a_successful_attempt_keeps_its_work(writer):
    with writer.attempt(Refusal):
        write_everywhere(writer, "later")
    assert all("later" in v for v in fields_of(writer).values() if isinstance(v, CONTAINERS))


def test_the_need_for_another_width_ends_the_whole_draft(writer):
    with pytest.raises(OtherWidth), writer.attempt(Refusal):
        writer.need_int64()
