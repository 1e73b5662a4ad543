"""Observe the arguments that an op refuses in a graph."""

import numpy as np
from op_calls import Fed
from op_results import look, tensors_in
from op_samples import BY_PARAMETER

_ALL_AXES = 5


def limits(op, base):
    """The facts of a row of knowledge/observed.py, each with the parameters that it holds for."""
    found = {}
    for parameter in op.signature.parameters.values():
        name = parameter.name
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if name == "name":
            if isinstance(parameter.default, str) and _fails_only_traced(op, base | {name: None}):
                found["named"] = [parameter.default]
            continue
        for fact, mark in _limits_of(op, base, name, base.get(name, parameter.default)):
            found.setdefault(fact, []).append(name + mark)
    return found


def _fails_only_traced(op, call):
    return op.eagerly(call) and not op.traced(call)


def _is_numbers(value):
    return (
        type(value) in (list, tuple) and value and all(type(each) in (int, float) for each in value)
    )


def _limits_of(op, base, name, usual):
    def first_that_runs(values):
        calls = (base | {name: value} for value in values)
        return next((call[name] for call in calls if op.eagerly(call) and op.traced(call)), None)

    values = [usual, *BY_PARAMETER.get(name, ())]
    lists = [each for each in values if _is_numbers(each)]
    values += [each[0] for each in lists[:1]]
    number = first_that_runs(
        each for each in values if type(each) in (bool, int, float) and np.isfinite(each)
    )
    numbers = first_that_runs(lists + [[number] * count for count in (1, 2) if type(number) is int])
    places = {} if number is None else {"scalar": (number, _whole)}
    places |= (
        {} if numbers is None else {"vector": (numbers, _any_rank), "items": (numbers, _each_item)}
    )
    for place, (value, feed) in places.items():
        if (mark := _refusal(op, base, name, value, feed)) is not None:
            yield place, mark
    if numbers is not None and type(numbers[0]) is int:
        yield from _needs_list(op, base, name)
    if type(number) is int and _needs_size(op, base, name, number, lambda size: size):
        yield "size", ""
    if numbers is not None and type(numbers[0]) is int:
        placings = (
            (item, lambda size, at=index: [*numbers[:at], size, *numbers[at + 1 :]])
            for index, item in enumerate(numbers)
        )
        if all(_needs_size(op, base, name, *placing) for placing in placings):
            yield "sizes", ""


def _needs_size(op, base, name, number, placed):
    """Does it refuse None, and take an int32 tensor for that, as `tf.shape` gives?"""
    none, tensor = (base | {name: placed(size)} for size in (None, Fed(number, "int32")))
    return op.traced(tensor) and not op.traced(none)


def _whole(value, *how):
    return [Fed(value, *how)]


def _any_rank(items, *how):
    return [Fed(items, *how), Fed([items, items], *how)]


def _each_item(items, *how):
    """The list with a tensor for one item at a time, and for all of them."""
    choices = [*([index] for index in range(len(items))), range(len(items))]
    return [
        type(items)(
            Fed(item, *how) if index in chosen else item for index, item in enumerate(items)
        )
        for chosen in choices
    ]


def _with_an_option(op, base):
    """An argument may be read at trace time only for want of another, as a range's `start` is."""
    for name, parameter in op.signature.parameters.items():
        if parameter.default is None and name not in (*base, "seed", "dtype"):
            yield from (base | {name: value} for value in BY_PARAMETER.get(name, ())[:2])


def _refusal(op, base, name, value, feed):
    """How a tensor in this place is refused. None means that a graph takes it in some dtype."""
    kind = np.asarray(value).dtype.kind
    dtypes = {"b": ["bool"], "i": ["int32", "int64", "float32"], "f": ["float32", "float64"]}[kind]

    def runs(is_constant=False, open_axes=(0,)):
        fed = (each for dtype in dtypes for each in feed(value, dtype, is_constant))
        return any(op.traced(base | {name: each}, axes) for each in fed for axes in open_axes)

    # Some ops compute with Python numbers only as long as their operands' sizes are static.
    if runs(open_axes=(0, _ALL_AXES) if tensors_in(list(base.values())) else (0,)):
        return None
    if name in base and any(
        op.traced(call | {name: feed(value, dtypes[0])[0]}) for call in _with_an_option(op, base)
    ):
        return None
    return "?" if runs(is_constant=True) else ""


def _needs_list(op, base, name):
    """Some eager kernels take a number for a list of one, which shape inference does not."""
    for number in (-1, 3, 1):
        if op.traced(call := base | {name: [number]}) and (listed := op.eagerly(call)):
            for fact, value in (("listed", number), ("listed_tensor", Fed(number, "int32"))):
                if not op.traced(base | {name: value}):
                    yield fact, ""
            alone = op.eagerly(base | {name: number})
            is_alike = (
                alone
                and look(alone.result).form == "tensor"
                and alone.result.shape == listed.result.shape
            )
            if is_alike and not op.traced(base | {name: number}):
                yield "lenient", ""
            return
