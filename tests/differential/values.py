"""Literals and inputs.

Ordinary floats are multiples of a quarter, so that the order of a sum does not change it.
"""

KEYS = (0, 1, 2)  # every container has these, and an ordinary key is one of them
_WIDE_FLOATS = ("0.1", "16777217.0", "3000000000.5", "1e-50")
_EDGE_INTS = {
    "uint8": (7, 200, 255),
    "int32": (-1, -2, 7, 2**31 - 1),
    "int64": (-1, 7, 2**31 + 5, 2**32 + 1),
}


def literal(draft, type_):
    """A Python number that can meet a value of this type."""
    edgy = "edge" in draft.traps and draft.chance(0.3)
    if type_.is_float:
        if edgy and type_.dtype != "float16":
            return draft.pick(_WIDE_FLOATS)
        return draft.pick(["0.5", "1.0", "1.5", "2.0", "0.25", "3.0"])
    if edgy and type_.dtype == "int64":
        return str(draft.pick([2**31 + 5, 2**32 + 1]))
    return str(draft.random.randint(1, 4))


def ordinary_input(draft, length):
    """The text of a matrix of floats, of a vector of ints, and of a key."""
    rows = [[str(draft.random.randint(-12, 16) / 4) for _ in range(3)] for _ in range(length)]
    ids = [str(draft.random.randint(0, 4)) for _ in range(length)]
    return rows, ids, str(draft.pick(KEYS))


def edge_input(draft):
    rows, ids, key = ordinary_input(draft, 3)
    edge = draft.pick(["empty", "float", "float", "int", "int"])
    if edge == "empty":
        return [], [], key
    if edge == "int":
        ids[draft.random.randrange(3)] = key = str(draft.pick(_EDGE_INTS[draft.ints]))
        return rows, ids, key
    wide = _WIDE_FLOATS if draft.floats == "float64" else ()
    value = draft.pick(['float("nan")', 'float("nan")', 'float("inf")', '-float("inf")', *wide])
    draft.pick(rows)[draft.random.randrange(3)] = value
    return rows, ids, key


def missing_key_input(draft):
    rows, ids, _ = ordinary_input(draft, 3)
    return rows, ids, "7"


def spelled(nested):
    return nested if isinstance(nested, str) else f"[{', '.join(map(spelled, nested))}]"


def constants(draft, inputs, stacked):
    """Three tensors: the arguments of one call, or those of several along a new first axis."""
    rows, ids, key = zip(*inputs, strict=True) if stacked else inputs[0]
    empty_shape = "" if inputs[0][0] else f", shape={[len(inputs)] * stacked + [0, 3]}"
    return (
        f"tf.constant({spelled(rows)}, tf.{draft.floats}{empty_shape}), "
        f"tf.constant({spelled(ids)}, tf.{draft.ints}), "
        f"tf.constant({spelled(key)}, tf.{draft.ints})"
    )
