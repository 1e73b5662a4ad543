"""Statements whose obvious rewrite is wrong."""

from differential import state
from differential.draft import FLOAT, INT, MATRIX, ROW, VECTOR, indented
from differential.expressions import expression, key, lookup, loop
from differential.statements import any_scalar, buffer, condition, store, validation


def _write(draft, name, shape):
    return draft.pick(
        [
            store(draft, name, shape),
            f"{name} *= 2.0",
            f"{name} -= {name}.max()",
            f"np.add({name}, 1.0, out={name})",
        ]
    )


def _alias(draft):
    """Write to an array under another name. The array itself is among the results."""
    way = draft.pick(["name", "view", "row", "loop", "parts", "member", "parameter"])
    line, array = buffer(draft, MATRIX if way in ("row", "loop", "parts") else VECTOR)
    other = draft.name()
    write = _write(draft, other, ROW if way in ("row", "loop") else VECTOR)
    if way == "loop":
        return [line, f"for {other} in {array}:", f"    {write}"]
    if way == "parameter":
        helper = draft.name()
        return [line, f"def {helper}({other}):", f"    {write}", f"{helper}({array})"]
    holder = draft.name()
    binding = {
        "name": [f"{other} = {array}"],
        "view": [f"{other} = {array}{draft.pick(['[1:]', '[::-1]', '.reshape(-1)', '.ravel()'])}"],
        "row": [f"{other} = {array}[{draft.pick([0, -1])}]"],
        "parts": [f"{other}, {draft.name()}, {draft.name()} = {array}.T"],
        "member": [f"{holder} = {{'a': {array}}}", f"{other} = {holder}['a']"],
    }[way]
    return [line, *binding, write]


def _choice_per_item(draft, item, choose):
    """`choose` is given the item's name, and returns a test and the values for true and false."""
    with draft.block():
        clause = loop(draft, item)
        test, first, second = choose(draft.variables[-1][0])
    name = draft.declare(item.but(kind="loose", shape=VECTOR))
    form = draft.pick(["choice", "choice", "filter", "loop"])
    if form == "choice":
        return [f"{name} = [{first} if {test} else {second} {clause}]"]
    if form == "filter":
        return [f"{name} = [{first} {clause} if {test}]"]
    return [f"{name} = []", f"{clause}:", f"    if {test}:", f"        {name}.append({first})"]


def _effect(draft):
    record, type_ = state.recorder(draft), any_scalar(draft)
    form = draft.pick(["items", "if", "choice", "and"])
    if form == "items":
        return _choice_per_item(
            draft, type_, lambda item: (condition(draft), f"{record}({item})", item)
        )
    test, value = condition(draft), expression(draft, type_, 1)
    if form == "if":
        return [f"if {test}:", f"    {record}({draft.parameters[2]})"]
    if form == "and":
        return [f"{draft.declare(draft.truth())} = {test} and {record}({value}) > 1"]
    other = expression(draft, type_, 0)
    return [f"{draft.declare(type_)} = {record}({value}) if {test} else {other}"]


def _guard(draft):
    """Ordinary items run from 0 to 4, and one input has a missing key, so each guard is needed."""
    _, ids, index = draft.parameters

    def choose(item):
        form = draft.pick(["divide", "index", "table", "invariant"])
        if form == "invariant":
            return f"{index} < 3", f"{item} + {lookup(draft, draft.whole())}", item
        if form == "divide":
            return f"{item} != 0", f"12 {draft.pick(['//', '%'])} {item}", item
        if form == "index":
            gather = "tf.gather" if draft.kind == "tensor" else "np.take"
            read = draft.pick([f"{ids}[int({item})]", f"{gather}({ids}, int({item}))"])
            return f"{item} < 3", read, item
        table = state.table(draft, draft.whole(), keys=(1, 2, 4))
        return f"int({item}) in {table}", f"{item} + {table}[int({item})]", item

    if draft.chance(0.7):
        return _choice_per_item(draft, draft.whole(), choose)
    table, wanted = state.table(draft, FLOAT, keys=(1, 2, 4)), key(draft)
    return [f"{draft.declare(FLOAT)} = {table}[{wanted}] if {wanted} in {table} else 0.0"]


def _handler(draft):
    """Code that raises for a missing key. Where it is not caught here, the host may catch it."""
    type_ = draft.pick([INT, FLOAT])
    lines = validation(draft) if draft.chance(0.4) else []
    value = lookup(draft, type_)
    name = draft.declare(type_)
    lines.append(f"{name} = {value}")
    if draft.chance(0.6):
        return lines
    fallback = f"    {name} = {-1.0 if type_.is_float else -1}"
    return ["try:", *indented(lines), f"except {caught(draft)}:", fallback]


def caught(draft):
    return draft.pick(["(LookupError, ValueError, AssertionError)"] * 2 + ["Exception"])


def _mutation(draft):
    """Read state that the caller changes."""
    type_ = draft.real(ROW)
    read = draft.pick([state.setting, state.weights, lookup])(draft, type_)
    value = expression(draft, type_, 1)
    return [f"{draft.declare(type_)} = {value} * {read}"]


# Edge values need no statement of their own.
STATEMENTS = {
    "alias": _alias,
    "effect": _effect,
    "guard": _guard,
    "handler": _handler,
    "mutation": _mutation,
}
