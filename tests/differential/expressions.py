"""Typed expressions.

A form is a template and what fills its holes: a type, which is generated in turn, or a callable.
"""

from differential import state
from differential.draft import BOOL, FLOAT, INT, MATRIX, ROW, SCALAR, VECTOR, Type
from differential.values import literal


def expression(draft, type_, depth):
    if depth <= 0:
        return _leaf(draft, type_)
    if type_.dtype == "bool":
        forms = _conditions(draft, type_)
    else:
        forms = _FORMS[type_.kind](draft, type_, depth)
    return _fill(draft, draft.pick(list(forms)), depth)


def _fill(draft, form, depth):
    template, *holes = form
    return template.format(
        *(
            expression(draft, hole, depth - draft.pick([1, 1, 2]))
            if isinstance(hole, Type)
            else hole()
            for hole in holes
        )
    )


def _leaf(draft, type_):
    names = [name for name, declared in draft.variables if declared == type_]
    if names:
        return names[-1] if draft.chance(0.7) else draft.pick(names)
    if type_.dtype == "bool":
        return _fill(draft, _comparison(draft, draft.pick([draft.real(), draft.whole()])), 0)
    if type_.kind == "python":
        return _fill(draft, _unwrapped(draft, type_), 0)
    if type_.kind != draft.kind:
        return f"{_leaf(draft, type_.but(kind='tensor'))}.numpy()"
    rows = draft.parameters[0]
    total = "tf.reduce_sum" if draft.kind == "tensor" else "np.sum"
    return {
        SCALAR: f"{total}({rows})",
        VECTOR: f"{rows}[:, {draft.pick([0, 1, -1])}]",
        ROW: f"{total}({rows}, axis=0)",
    }[type_.shape]


def _unwrapped(draft, type_):
    if type_.is_float:
        return "float({})", draft.real()
    return "int({})", draft.whole()


def _comparison(draft, type_):
    operator = draft.pick([">", "<", ">=", *["==", "!="] * (not type_.is_float)])
    return f"({{}} {operator} {{}})", type_, lambda: literal(draft, type_)


def key(draft, in_range=False):
    """A Python int that is read from an argument or from a loop's item."""
    name = draft.parameters[2] if in_range else _leaf(draft, draft.whole())
    if draft.kind == "array":
        return draft.pick([f"int({name})", f"{name}.item()"])
    if "edge" in draft.traps and draft.chance(0.3):
        return f"tf.reshape({name}, [1]).numpy().item()"
    return draft.pick([f"int({name})", f"{name}.numpy()", f"{name}.numpy().item()"])


def lookup(draft, type_):
    """Raises for a key that is not ordinary."""
    return f"{state.table(draft, type_)}[{key(draft, in_range=True)}]"


def loop(draft, over=None):
    """The `for` clause of a loop or a comprehension over a vector. It declares its names."""
    item = over or draft.pick([draft.real(), draft.whole(), draft.real(ROW)])
    items = _leaf(draft, item.but(shape=MATRIX if item.shape == ROW else VECTOR))
    if draft.chance(0.15):
        others = _leaf(draft, draft.whole(VECTOR))
        return (
            f"for {draft.declare(draft.whole())}, {draft.declare(item)} in zip({others}, {items})"
        )
    return f"for {draft.declare(item)} in {items}"


def comprehension(draft, item, depth, filtered=False):
    with draft.block():
        clause = loop(draft, draft.pick([item, draft.real(ROW)]) if item.is_float else item)
        if item.is_float and draft.variables[-1][1].shape == ROW:
            row = draft.variables[-1][0]
            draft.variables.append((f"{row}[{draft.pick([0, 2, -1])}]", item))
        test = f" if {expression(draft, draft.truth(), 1)}" if filtered else ""
        return f"[{expression(draft, item, depth)} {clause}{test}]"


def _conditions(draft, type_):
    yield _comparison(draft, draft.real())
    yield _comparison(draft, draft.whole())
    yield _comparison(draft, draft.pick([INT, FLOAT]))
    yield f"({{}} {draft.pick(['and', 'or'])} {{}})", type_, type_
    test = draft.pick(["in", "not in"])
    brackets = draft.pick(["{}", "[]"])
    yield f"({{}} {test} {{}})", lambda: key(draft), lambda: state.members(draft, brackets)
    yield f"({{}} {test} {{}})", draft.whole(), lambda: state.members(draft, "[]")
    numbers = draft.pick([draft.real(VECTOR), draft.whole(VECTOR)]).but(kind="array")
    yield f"np.{draft.pick(['any', 'all'])}({{}} > 1)", numbers
    if "edge" in draft.traps:
        yield "({}[:1] in {})", draft.whole(VECTOR), lambda: state.members(draft, "[]")


def _arithmetic(draft, type_):
    """Forms that tensors, arrays and Python numbers share. Ints never outgrow 64 bits."""
    scalar = type_.but(shape=SCALAR)
    yield f"({{}} {draft.pick('+-')} {{}})", type_, draft.pick([type_, scalar])
    yield f"({{}} {draft.pick('+-')} {{}})", type_, lambda: literal(draft, type_)
    if type_.is_float:
        yield "({} * {})", type_, draft.pick([type_, scalar])
        yield "({} * {})", type_, lambda: state.setting(draft, type_)
    else:
        yield f"({{}} {draft.pick(['*', '//', '%'])} {draft.pick('23')})", type_
    if type_.shape == SCALAR:
        yield f"{draft.pick(['min', 'max'])}({{}}, {{}})", type_, type_
        yield "({} if {} else {})", type_, draft.truth(), type_


def _tensors(draft, type_, depth):
    yield from _arithmetic(draft, type_)
    number = FLOAT if type_.is_float else INT
    yield "({} + {})", type_, lambda: lookup(draft, type_)
    yield "tf.constant({})", type_.but(kind="array")
    yield "tf.maximum({}, {})", type_, lambda: literal(draft, type_)
    if type_.dtype != "uint8":
        yield "({} - {})", type_, number
    if type_.shape == SCALAR:
        yield "tf.reduce_sum({})", type_.but(shape=VECTOR)
        yield f"{draft.pick(['min', 'max'])}({{}})", type_.but(shape=VECTOR)
    if type_.shape == VECTOR:
        yield "tf.stack({})", lambda: comprehension(draft, type_.but(shape=SCALAR), depth - 1)
        if type_.is_float:
            yield f"tf.cast({{}}, tf.{type_.dtype})", draft.whole(VECTOR)


def _arrays(draft, type_, depth):
    yield from _arithmetic(draft, type_)
    vector = type_.but(shape=VECTOR)
    yield (
        f"np.{draft.pick(['abs', 'square', 'sign', *['floor', 'round'] * type_.is_float])}({{}})",
        type_,
    )
    yield f"np.{draft.pick(['maximum', 'minimum'])}({{}}, {{}})", type_, type_
    yield "np.clip({}, 1, 3)", type_
    if type_.shape == SCALAR:
        reduction = draft.pick(["max", "min", *["sum", "mean"] * type_.is_float])
        yield f"np.{reduction}({{}})", vector
        yield f"{{}}.{reduction}()", vector
        yield f"{{}}[{draft.pick([0, -1])}]", vector
        yield "{}[{}]", lambda: state.weights(draft, type_), lambda: key(draft, in_range=True)
    else:
        yield "np.where({} > 1, {}, {})", type_, type_, type_
        yield draft.pick(["np.sort({})", "{}[::-1]"]), type_
    if type_.shape == ROW:
        yield "({} * {})", type_, lambda: state.weights(draft, type_)
    if type_.shape == VECTOR and type_.is_float:
        yield f"{{}}.astype(np.{type_.dtype})", draft.whole(VECTOR).but(kind="array")
        yield f"np.{draft.pick(['sum', 'max'])}({{}}, axis=1)", type_.but(shape=MATRIX)


def _numbers(draft, type_, depth):
    yield from _arithmetic(draft, type_)
    yield _unwrapped(draft, type_)
    yield "{}", lambda: lookup(draft, type_)
    yield (
        "{}.get({}, {})",
        lambda: state.table(draft, type_, keys=(1, 2, 4)),
        lambda: key(draft),
        lambda: literal(draft, type_),
    )
    if type_.is_float:
        yield "float({})", draft.real().but(kind="array")
        yield "({} / 4)", INT
    else:
        yield "int({})", draft.pick([draft.real(), BOOL])
        yield "int(np.argmax({}))", draft.real(VECTOR).but(kind="array")
        yield "int(np.sum({}))", draft.whole(VECTOR).but(kind="array")


_FORMS = {"tensor": _tensors, "array": _arrays, "python": _numbers}
