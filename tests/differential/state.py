"""Python state outside the function: what it reads, who changes that, and what it changes."""

from differential.values import KEYS, literal


def _may_change(draft, *mutations):
    if "mutation" in draft.traps:
        draft.mutations.append(draft.pick(mutations))


def _handle(draft, name):
    """The object itself, or another way to reach it."""
    way = draft.pick(["itself", "alias", "member"]) if "mutation" in draft.traps else "itself"
    if way == "alias":
        return draft.define(name)
    return f"{draft.define(f'[{name}]')}[0]" if way == "member" else name


def setting(draft, type_):
    """A number in an attribute."""
    owner, field = draft.name(), draft.name()
    value = literal(draft, type_)
    if draft.chance(0.5):
        draft.definitions.append(f"{owner} = types.SimpleNamespace({field}={value})")
    else:
        cls = draft.name().title()
        draft.definitions += [
            f"class {cls}:",
            "    def __init__(self):",
            f"        self.{field} = {value}",
            f"{owner} = {cls}()",
        ]
    handle, new = _handle(draft, owner), "8.0" if type_.is_float else "8"
    _may_change(
        draft,
        f"{handle}.{field} = {new}",
        f"{handle}.{field} *= {new}",
        f"setattr({handle}, {field!r}, {new})",
        f"vars({handle})[{field!r}] = {new}",
        f"{handle}.__dict__.update({field}={new})",
    )
    return f"{owner}.{field}"


def weights(draft, type_):
    """An array of three numbers."""
    items = ", ".join(literal(draft, type_) for _ in KEYS)
    name = draft.define(f"np.array([{items}], np.{type_.dtype})")
    handle = _handle(draft, name)
    _may_change(
        draft,
        f"{handle}[:] = 8",
        f"{handle}[1:] *= 4",
        f"np.multiply({handle}, 4, out={handle})",
        f"{handle}.fill(8)",
        f"{handle}.reshape(1, 3)[0, 1] += 8",
    )
    return name


def members(draft, brackets):
    keys = draft.random.sample(range(5), 2) + [2**32 + 1] * ("edge" in draft.traps)
    name = draft.define(f"{brackets[0]}{', '.join(map(str, keys))}{brackets[1]}")
    handle = _handle(draft, name)
    grow = "update" if brackets == "{}" else "extend"
    _may_change(draft, f"{handle}.clear()", f"{handle}.{grow}({KEYS})")
    return name


def table(draft, type_, keys=KEYS):
    """A dict, or a list where the keys are its indices."""
    items = [literal(draft, type_) for _ in keys]
    if keys == KEYS and draft.chance(0.4):
        name = draft.define(f"[{', '.join(items)}]")
    else:
        pairs = ", ".join(f"{key}: {item}" for key, item in zip(keys, items, strict=True))
        name = draft.define(f"{{{pairs}}}")
    handle = _handle(draft, name)
    _may_change(draft, f"{handle}[{keys[0]}] += 8", f"operator.setitem({handle}, {keys[1]}, 8)")
    return name


def recorder(draft):
    """A callable that returns its argument, and leaves a trace of each call."""
    function, value = draft.name(), draft.name()
    form = draft.pick(["list", "deque", "iterator", "method", "closure"])
    if form == "method":
        cls, field = draft.name().title(), draft.name()
        draft.definitions += [
            f"class {cls}:",
            f"    {field} = 0",
            f"    def {function}(self, {value}):",
            f"        self.{field} += 1",
            f"        return {value}",
        ]
        owner = draft.define(f"{cls}()")
        draft.observed.append(f"{owner}.{field}")
        return f"{owner}.{function}"
    if form == "closure":
        maker, count, reader = draft.name(), draft.name(), draft.name()
        draft.definitions += [
            f"def {maker}():",
            f"    {count} = 0",
            f"    def {function}({value}):",
            f"        nonlocal {count}",
            f"        {count} += 1",
            f"        return {value}",
            f"    return {function}, lambda: {count}",
            f"{function}, {reader} = {maker}()",
        ]
        draft.observed.append(f"{reader}()")
        return function
    start, write, read = {
        "list": ("[]", "{}.append(1)", "len({})"),
        "deque": ("collections.deque()", "{}.appendleft(1)", "len({})"),
        "iterator": ("itertools.count()", "next({})", "next({})"),
    }[form]
    log = draft.define(start)
    draft.definitions += [
        f"def {function}({value}):",
        f"    {write.format(log)}",
        f"    return {value}",
    ]
    draft.observed.append(read.format(log))
    return function
