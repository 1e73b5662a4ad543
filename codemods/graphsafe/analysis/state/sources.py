"""Follow an expression back to the code that gives it its value, across calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import UNKNOWN, External, Value, constant
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.state.calls import Calls, called_value

COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


class Place(NamedTuple):
    frame: Frame
    node: ast.AST

    @property
    def value(self) -> Value:
        node = self.node
        if isinstance(node, ast.Constant):
            return constant(node.value)
        return self.frame.facts.get(node, UNKNOWN)

    @property
    def callee(self) -> str:
        """The library function that is called here."""
        function = called_value(self.frame, self.node)
        return function.name if isinstance(function, External) else ""

    @property
    def parent(self) -> ast.AST | None:
        return self.frame.module.parent(self.node)

    def at(self, node: ast.AST) -> Place:
        return Place(self.frame, node)


def arguments_by_parameter(call: Place) -> dict[ast.arg, ast.expr]:
    """Those of a call of a project function, as far as no `*` hides their positions."""
    signature = open_parameters(called_value(*call))
    if signature is None or not isinstance(call.node, ast.Call):
        return {}
    function, parameters, _ = signature
    found = {}
    for parameter, argument in zip(parameters, call.node.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        found[parameter] = argument
    named = {each.arg: each for each in (*parameters, *function.node.args.kwonlyargs)}
    return found | {named[k.arg]: k.value for k in call.node.keywords if k.arg in named}


def stores_of(read: Place) -> list[Place]:
    """The targets and the parameter that may have bound a name, or stored an attribute."""
    frame, node = read
    if isinstance(node, ast.Attribute):
        owner = read.at(node.value).value
        writes = frame.world.writes.by_name.get(node.attr, {}).values()
        return [Place(w.frame, w.node) for w in writes if w.owner is owner is not UNKNOWN]
    if not isinstance(node, ast.Name):
        return []
    for above in frame.module.ancestors(node):
        for clause in above.generators if isinstance(above, COMPREHENSIONS) else ():
            for target in walk(clause.target):
                if getattr(target, "id", "") == node.id:
                    return [read.at(target)]
    home = frame.home_of(node.id)
    if home is None:
        return []
    flow = home.module.flow_of(home.node)
    stores = [each for each in flow.stores(node.id) if each in home.facts]
    found: list[ast.AST] = [
        *(each for each in home.facts if isinstance(each, ast.arg) and each.arg == node.id),
        *(each for each in stores if home is not frame or node in flow.readers(each)),
    ]
    if home is frame:
        found = _since_last_sure_store(read, found)
    others = [n for n in frame.facts if _is_store_of(n, node.id)] if home is not frame else []
    return [*(Place(home, each) for each in found), *map(read.at, others)]


def _is_store_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)


def _since_last_sure_store(read: Place, stores: list[ast.AST]) -> list[ast.AST]:
    """An assignment or a `for` that every path to the read takes hides the stores outside them."""
    module, line = read.frame.module, _first_line(read)
    around = set(module.ancestors(read.node))
    sure: list[ast.stmt] = []
    for store in stores:
        statement = module.statement_of(store)
        if isinstance(statement, ast.For) and statement in around and statement.lineno < line:
            sure.append(statement)
        elif isinstance(statement, ast.Assign) and module.parent(statement) in around:
            is_other_side = isinstance(module.parent(statement), (ast.If, ast.Try))
            sure += [statement] * (statement.lineno < line and not is_other_side)
    if not sure:
        return stores
    first = max(statement.lineno for statement in sure)
    loops = [n for n in around if isinstance(n, (ast.For, ast.While)) and n.lineno > first]
    last = max([line - 1, *(loop.end_lineno or 0 for loop in loops)])
    return [store for store in stores if first <= vars(store)["lineno"] <= last]


def _first_line(place: Place) -> int:
    return place.frame.module.statement_of(place.node).lineno


def given_to(store: Place, calls: Calls) -> Iterator[Place]:
    """The expressions that a parameter or the target of a plain assignment gets."""
    frame, node = store
    if isinstance(node, ast.arg):
        for link in calls.callers.get(frame, ()):
            if argument := arguments_by_parameter(Place(*link)).get(node):
                yield Place(link[0], argument)
    elif value := frame.module.flow_of(frame.node).value_of(node):
        yield store.at(value)
    elif isinstance(targets := store.parent, ast.Tuple) and isinstance(node, ast.expr):
        call = frame.module.flow_of(frame.node).value_of(targets)
        for result in results_of(store.at(call)) if call else ():
            if isinstance(result.node, ast.Tuple) and len(result.node.elts) == len(targets.elts):
                yield result.at(result.node.elts[targets.elts.index(node)])


def results_of(call: Place) -> Iterator[Place]:
    """What the project's eager functions return from a call."""
    for site, callee in call.frame.callees:
        if site is call.node and not callee.traced:
            for statement, _, _ in callee.returns:
                result = statement.value if isinstance(statement, ast.Return) else statement
                if isinstance(result, ast.expr):
                    yield Place(callee, result)


def only_source(place: Place, calls: Calls, depth: int = 8) -> Place:
    """Go back through names and calls for as long as there is one way."""
    stores = stores_of(place)
    sources = [*given_to(stores[0], calls)] if len(stores) == 1 else [*results_of(place)]
    is_one = len({source.node for source in sources}) == 1
    return only_source(sources[0], calls, depth - 1) if is_one and depth else place


def free_names(function: ast.FunctionDef | ast.Lambda) -> list[ast.Name]:
    """The names that a function's own code reads from the scopes around it."""
    body = function.body if isinstance(function.body, list) else [function.body]
    inner = list(walk_scope(body, ()))
    own = {n.arg for n in (*walk(function.args), *inner) if isinstance(n, ast.arg)}
    own |= {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.name for n in inner if isinstance(n, (ast.FunctionDef, ast.ClassDef))}
    own -= {name for n in inner if isinstance(n, (ast.Nonlocal, ast.Global)) for name in n.names}
    headers = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    headers += getattr(function, "decorator_list", [])
    outside = [n for n in walk_scope(headers) if isinstance(n, ast.Name)]
    return [*outside, *(n for n in inner if isinstance(n, ast.Name) and n.id not in own)]
