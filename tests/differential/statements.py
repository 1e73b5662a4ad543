"""Statements that hold an eager-only idiom. Each returns its lines, and declares what it sets."""

from differential.draft import FLOAT, INT, ROW, SCALAR, VECTOR, indented
from differential.expressions import comprehension, expression, key, loop
from differential.values import literal


def any_type(draft):
    shaped = [draft.real(), draft.real(VECTOR), draft.real(ROW), draft.whole(), draft.whole(VECTOR)]
    return draft.pick([*shaped, *(type_.but(kind="array") for type_ in shaped), INT, FLOAT])


def any_scalar(draft):
    return draft.pick([draft.real(), draft.whole()])


def condition(draft):
    return expression(draft, draft.truth(), 1)


def buffer(draft, shape):
    """A line that makes an array which nothing else shares, and the array's name."""
    type_ = draft.real(shape).but(kind="array")
    value = expression(draft, type_, 0)
    name = draft.declare(type_)
    return f"{name} = {value if value.endswith('.numpy()') else f'{value}.copy()'}", name


def _assignment(draft):
    type_ = any_type(draft)
    value = expression(draft, type_, draft.pick([1, 2, 2]))
    return [f"{draft.declare(type_)} = {value}"]


def _branch(draft):
    type_ = any_type(draft)
    test, first, second = condition(draft), *(expression(draft, type_, depth) for depth in (1, 0))
    name = draft.declare(type_)
    return [f"if {test}:", f"    {name} = {first}", "else:", f"    {name} = {second}"]


def _comprehension(draft):
    item = any_scalar(draft)
    items = comprehension(draft, item, 1, filtered=draft.chance(0.6))
    if draft.chance(0.3):
        return [f"{draft.declare(item.but(kind='loose'))} = sum({items})"]
    return [f"{draft.declare(item.but(kind='loose', shape=VECTOR))} = {items}"]


def _append_in_loop(draft):
    item = any_scalar(draft)
    name = draft.declare(item.but(kind="loose", shape=VECTOR))
    with draft.block():
        clause = loop(draft, item)
        body = [f"{name}.append({expression(draft, item, 1)})"]
        if draft.chance(0.4):
            body = [f"if {condition(draft)}:", *indented(body)]
    return [f"{name} = []", f"{clause}:", *indented(body)]


def _total_in_loop(draft):
    type_ = draft.pick([INT, FLOAT, draft.real()])
    name = draft.declare(type_.but(kind="loose"))
    with draft.block():
        clause = loop(draft, draft.real() if type_.is_float else draft.whole())
        term = expression(draft, type_, 1)
    return [f"{name} = {0.0 if type_.is_float else 0}", f"{clause}:", f"    {name} += {term}"]


def store(draft, name, shape):
    """A line that changes part of an array."""
    places = ["0", "-1", "1:", f"{name} > {literal(draft, draft.real())}"]
    place = key(draft, in_range=True) if shape == ROW and draft.chance(0.4) else draft.pick(places)
    if draft.chance(0.6):
        value = literal(draft, draft.real())
    else:
        value = expression(draft, draft.real(SCALAR).but(kind="array"), 0)
    return f"{name}[{place}] {draft.pick(['=', '=', '+=', '*='])} {value}"


def _item_assignment(draft):
    shape = draft.pick([VECTOR, ROW])
    line, name = buffer(draft, shape)
    return [line, store(draft, name, shape)]


def _unpacking(draft):
    type_ = draft.real(ROW)
    row = expression(draft, type_, 1)
    return [f"{', '.join(draft.declare(draft.real()) for _ in range(3))} = {row}"]


def validation(draft):
    """Passes for ordinary input."""
    rows, _, index = draft.parameters
    total = "tf.reduce_sum" if draft.kind == "tensor" else "np.sum"
    test = draft.pick([f"{index} < 5", f"{index} < 5", f"{total}({rows}) < 500.0"])
    if draft.chance(0.5):
        return [f"assert {test}, 'out of range'"]
    return [f"if not {test}:", "    raise ValueError('out of range')"]


def statement(draft):
    forms = [
        *[_assignment] * 5,
        *[_comprehension] * 2,
        _branch,
        _append_in_loop,
        _total_in_loop,
        _item_assignment,
        _unpacking,
        validation,
    ]
    return draft.pick(forms)(draft)
