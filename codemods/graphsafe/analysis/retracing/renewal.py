"""Is a function that a loop makes the same one each time?"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Role, Scalar, Tensor, Value, has_role, parts
from graphsafe.analysis.domain.world import COMPILED, CONTENTS, LAYERS
from graphsafe.analysis.program.trees import children, walk
from graphsafe.analysis.retracing.loops import loops_above
from graphsafe.analysis.state.calls import Calls
from graphsafe.analysis.state.sources import Place, free_names, given_to, stores_of


def definition_at(made: Place) -> ast.AST:
    """The `def` that a decorator stands on, or else the expression itself."""
    parent = made.parent
    is_decorator = isinstance(parent, ast.FunctionDef) and made.node in parent.decorator_list
    return parent if is_decorator and parent else made.node


def captured(code: Place) -> Iterator[Place]:
    """The names that a definition or an expression takes from around it, and the local defs too."""
    frame, node = code
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        names = free_names(node)
    elif isinstance(node, ast.Name):
        names = [node]
    else:
        for part in children(node):
            yield from captured(code.at(part))
        return
    for name in names:
        yield code.at(name)
        inner = getattr(frame.env.get(name.id), "node", None)
        is_local = (
            frame.function is not None or frame.module.parent(inner or node) is not frame.node
        )
        if isinstance(inner, ast.FunctionDef) and is_local and inner.lineno < name.lineno:
            yield from captured(code.at(inner)) if inner is not node else ()


def changes_with(name: Place, calls: Calls, depth: int = 6) -> set[ast.AST]:
    """The loops that may give a name another value."""
    frame, node = name
    assert isinstance(node, ast.Name)
    home = frame.home_of(node.id)
    if home is None:
        return set()
    stores = [Place(home, n) for n in home.facts if getattr(n, "arg", None) == node.id]
    stores += [Place(home, n) for n in home.module.flow_of(home.node).stores(node.id)]
    loops: set[ast.AST] = set()
    for store in (each for each in stores or stores_of(name) if each.node in each.frame.facts):
        if not isinstance(store.node, ast.arg):
            loops |= loops_above(store, calls)
            continue
        for source in _arguments(store, calls):
            is_plain = not any(isinstance(n, (ast.Call, ast.Lambda)) for n in walk(source.node))
            if depth and is_plain:
                loops = loops.union(*(changes_with(n, calls, depth - 1) for n in captured(source)))
            else:
                loops |= loops_above(source, calls)
    return loops


def _arguments(parameter: Place, calls: Calls) -> list[Place]:
    """What the callers give it. For `self`, that is the callee as they spell it."""
    links = (Place(*link) for link in calls.callers.get(parameter.frame, ()))
    spelt = [link.at(getattr(link.node, "func", link.node)) for link in links if link.frame.facts]
    is_receiver = parameter.node is next(iter(parameter.frame.facts))
    function = parameter.frame.function
    if is_receiver and function and function.owner and not function.binding:
        is_made = getattr(function.node, "name", "") == "__init__"
        return [each.at(each.parent or each.node) for each in spelt] if is_made else spelt
    return [*given_to(parameter, calls)]


def value_of(name: Place) -> Value | None:
    word = getattr(name.node, "id", "")
    home = name.frame.home_of(word)
    return home.env[word] if home else None


def is_data(value: Value | None) -> bool:
    """It could be an argument of one graph, unlike a model, a variable or a function."""
    if value and parts(value):
        return all(map(is_data, parts(value)))
    return isinstance(value, (Scalar, Tensor)) and not has_role(value, Role.VARIABLE)


def loops_that_reconfigure(frames: list[Frame], calls: Calls) -> set[ast.AST]:
    """Those that store an attribute which a graph reads. It may be traced anew to see that."""
    read = {n.attr for frame in frames for n in frame.facts if isinstance(n, ast.Attribute)}
    by_name = frames[0].world.writes.by_name
    writes = (
        write
        for name in (read | {"trainable", "optimizer", COMPILED, LAYERS}) - {CONTENTS}
        for write in by_name.get(name, {}).values()
        if write.frame in calls.live and not write.frame.traced
    )
    return {loop for w in writes for loop in loops_above(Place(w.frame, w.node), calls)}
