"""Comprehensions over tensors: vectorized where the body allows it, and tf.map_fn elsewhere."""

from __future__ import annotations

import ast
from collections.abc import Callable

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import (
    Rows,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    is_none,
    is_ragged,
    parts,
)
from graphsafe.analysis.program.flow import contains, names_in, stored_names, walk_scope
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.checks import aliases, effects, uniformity
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.inputs.source import position
from graphsafe.lowering.control import columns
from graphsafe.lowering.control.columns import Column
from graphsafe.lowering.control.vectorize import NotVectorizable
from graphsafe.lowering.control.vectorize_python import PythonVectorizer
from graphsafe.lowering.core.casts import as_dtype, cast, spell, sure_tensor
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import conditions, stacks, strings
from graphsafe.rewrite.code import OR, Code

Clauses = list[ast.comprehension]
_SHORT = 40  # characters of code that read well as an argument
_STOP_EARLY = ("builtins.any", "builtins.all", "builtins.next", "builtins.zip", "itertools.islice")


def comprehension(
    w: Writer, node: ast.AST, clauses: Clauses, item: ast.expr, users: list[ast.AST]
) -> str:
    """Code for the tensor that stacks the items. `users` are what consumes the list."""
    _check_item(w, w.value(item), item)
    check_lazy(w, node, users)
    w.check_traceable_once(node, [item, *(test for clause in clauses for test in clause.ifs)])
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        raise w.refusal(Cause.NO_AUTOGRAPH, "its `:=` would bind a name inside a graph loop")
    if any(is_ragged(w.value(clause.iter)) for clause in clauses):
        return _over_ragged_rows(w, clauses, item)
    if not uniformity.is_stacked_by_all(w, users) and uniformity.may_vary(w, item):
        joins = uniformity.concatenations(w, users)
        if joins and len(clauses) == 1:
            w.plan.natural |= dict.fromkeys(joins, "")
            bound = _filtered(w, clauses[0])
            shape = w.tensor(item).shape[1:] if w.rank(item) else None
            return _ragged(w, bound, [item], lambda: w.code(item), w.dtype_of(item), shape)
        if not isinstance(w.parent(node), ast.ListComp) and not joins:
            w.doubt(
                Cause.SHAPE_UNSEEN,
                f"the items of {w.quoted(node)} may differ in shape, and a tensor cannot hold such items",
                may_fail=True,
            )
    return _stack(w, clauses, item)


def _over_ragged_rows(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    """tf.map_fn takes a ragged tensor, but must be told that its results are not ragged."""
    rows, target = clauses[0].iter, clauses[0].target
    if len(clauses) > 1 or clauses[0].ifs or not isinstance(target, ast.Name):
        raise w.refusal(Cause.NO_GRAPH_FORM, f"use tf.ragged's own ops on {w.quoted(rows)}")
    if w.rank(item) != 0:
        reason = f"{w.quoted(item)} may differ in shape from row to row"
        w.doubt(Cause.SHAPE_UNSEEN, reason, may_fail=True)
    text, dtype = w.reusable(w.code(rows), "rows"), _item_dtype(w, item)
    with w.inside_lambda():
        function = w.fill(f"lambda {target.id}: $body", body=_item(w, item))
    if not dtypes.same(dtype, w.dtype_of(target)):
        return _map_call(w, function, text, dtype, dtypes.UNKNOWN)
    w.heed(effects.check_loop_compiles(w))
    return w.fill("tf.map_fn($f, $x, fn_output_signature=$x.dtype)", f=function, x=text)


def check_lazy(w: Writer, node: ast.AST, users: list[ast.AST]) -> None:
    """A generator computes an item when it is asked for, and only once. A tensor is all there."""
    for clause in getattr(node, "generators", ()):
        if isinstance(clause.iter, ast.Name) and (source := w.definition(clause.iter)):
            if isinstance(source, ast.GeneratorExp):
                check_lazy(w, source, w.consumers(source))
    if not isinstance(node, ast.GeneratorExp | ast.Call):
        return
    loops = [loop for user in users for loop in loops_around(w.module, user) if loop is not user]
    if len(users) > 1 or not all(contains(loop, node) for loop in loops):
        reason = f"{w.quoted(node)} is used up by its first reader, and a tensor is not"
        raise w.refusal(Cause.LIST_IN_USE, reason)
    for user in users:
        last = w.module.statement_of(user)
        between = [
            statement
            for statement in walk_scope([w.scope_of(node)], ())
            if isinstance(statement, ast.stmt)
            and position(node)[2:] <= position(statement)[:2] < position(last)[:2]
        ]
        if w.mentions([node], stored_names(between)) or not all(
            isinstance(each, ast.Assign) and stored_names([each]) for each in between
        ):
            reason = f"{w.quoted(node)} reads its values only when it is used, and they may change"
            w.doubt(Cause.MAY_GO_STALE, reason)
        if _may_stop_early(w, user) and not _is_total(w, node):
            reason = f"{w.quoted(user)} may stop early, and a graph computes every item"
            w.doubt(Cause.ERROR_DIFFERS, reason)


def _may_stop_early(w: Writer, user: ast.AST) -> bool:
    if isinstance(user, ast.For):
        return any(isinstance(node, ast.Break | ast.Return) for node in walk_scope(user.body))
    return isinstance(user, ast.Compare) or w.callee(user) in _STOP_EARLY


def _is_total(w: Writer, node: ast.AST) -> bool:
    if not isinstance(node, ast.GeneratorExp):
        return False
    tests = [test for clause in node.generators for test in clause.ifs]
    later = [clause.iter for clause in node.generators[1:]]
    return all(effects.cannot_fail(w, part) for part in (node.elt, *tests, *later))


def _check_item(w: Writer, value: Value, item: ast.expr) -> None:
    w.heed(aliases.check_item_is_a_value(w, item))
    if isinstance(value, Seq) and parts(value):
        kinds = {w.dtype(part) for part in parts(value) if isinstance(part, Tensor)}
        if (
            len(kinds) > 1
            or len({dtypes.kind(w.dtype(part)) for part in parts(value)}) > 1
            or len({getattr(p, "shape", ()) for p in parts(value)}) > 1
        ):
            raise w.refusal(
                Cause.PYTHON_OBJECT,
                f"each item, {w.quoted(item)}, is a tuple that one tensor cannot hold",
            )
    elif is_none(value) or not isinstance(value, Tensor | Stack | Scalar | Unknown):
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"each item, {w.quoted(item)}, is a Python object that a tensor cannot hold",
        )
    elif isinstance(value, Unknown):
        w.doubt(
            Cause.CODE_UNSEEN,
            f"what {w.quoted(item)} returns is not in sight, and is taken to be one tensor",
            may_fail=True,
        )


def _item(w: Writer, item: ast.expr) -> str:
    value = w.value(item)
    if isinstance(value, Seq):
        is_written = isinstance(item, ast.List | ast.Tuple)
        listed = as_dtype(w, item, w.dtype(value)) if is_written else w.code(item)
        is_bare = isinstance(item, ast.Tuple) and not Code(listed).is_enclosed
        return w.call("tf.stack", f"[{listed}]" if is_bare else listed)
    if isinstance(value, Scalar):
        return w.call(
            "tf.convert_to_tensor", as_dtype(w, item, w.number_dtype(value.type), strong=True)
        )
    return w.code(item)


def _item_dtype(w: Writer, item: ast.expr) -> DType:
    value = w.value(item)
    return w.number_dtype(value.type) if isinstance(value, Scalar) else w.dtype(value)


def _stack(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    first, rest = clauses[0], clauses[1:]
    if all(_is_python(w, clause) for clause in clauses):
        return w.call("tf.stack", _python_list(w, clauses, lambda: _item(w, item)))
    if _is_python(w, first):
        return w.fill("tf.concat($x, 0)", x=_python_list(w, [first], lambda: _stack(w, rest, item)))
    for vectorized in (_items_of_rows, _cells, _grid):
        with w.attempt(NotVectorizable, Refusal):
            return vectorized(w, clauses, item)
    if not rest and len(first.ifs) == 1 and getattr(item, "value", None) == 1:
        if _is_only_summed(w, item) and w.is_tensor(first.ifs[0]):  # it counts the ones that pass
            values = columns.bind(w, first.target, columns.source_of(w, first.iter).columns)
            return cast(w, _mask(w, values, first.ifs[0]), "bool", _item_dtype(w, item))
    bound = _filtered(w, first)
    dtype, body = _item_dtype(w, item), [item, *rest]
    if (
        not rest
        and w.holds(item, Scalar)
        and effects.is_pure(w, item)
        and not w.mentions([item], bound)
    ):
        count = w.length(next(iter(bound.values())).text)
        return w.fill("tf.fill([$count], $x)", count=count, x=as_dtype(w, item, dtype, strong=True))
    if not rest:
        with w.attempt(NotVectorizable, Refusal):
            if first.ifs:
                return PythonVectorizer(w, [bound], item).whole(item, is_filtered=True).text
        return _map(w, bound, body, lambda: _item(w, item), dtype)
    if any(
        clause.ifs or (w.mentions([clause.iter], bound) and not isinstance(clause.iter, ast.Name))
        for clause in rest
    ):
        shape = w.tensor(item).shape if w.rank(item) is not None else None
        return _ragged(w, bound, body, lambda: _piece(w, rest, item), dtype, shape)
    return stacks.merge_rows(
        w, _map(w, bound, body, lambda: _stack(w, rest, item), dtype), w.rank(item)
    )


def _piece(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    """Run eagerly over no rows, tf.map_fn loses the shape of an item."""
    text, shape = _stack(w, clauses, item), w.tensor(item).shape
    if shape == ():
        return text
    if shapes.is_known(shape):
        return w.call("tf.reshape", w.named(text, "piece"), str([-1, *shape]))
    w.doubt(
        Cause.SHAPE_UNSEEN,
        f"an inner loop over no {w.quoted(item)} would fail eagerly",
        may_fail=True,
    )
    return text


def _is_python(w: Writer, clause: ast.comprehension) -> bool:
    return columns.is_python(w, clause.iter) and not any(map(w.is_tensor, clause.ifs))


def _python_list(w: Writer, clauses: Clauses, item: Callable[[], str]) -> str:
    with w.inside_lambda():
        headers = [
            f"for {w.text(clause.target)} in {Code(w.code(clause.iter)).within(OR)}"
            + "".join(f" if {w.code(test)}" for test in clause.ifs)
            for clause in clauses
        ]
        return f"[{item()} {' '.join(headers)}]"


def _items_of_rows(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    """`for row in image for p in row` visits each number of a matrix once."""
    match clauses:
        case [
            ast.comprehension(target=ast.Name(id=row), iter=matrix, ifs=[]),
            ast.comprehension(target=ast.Name(id=name), iter=ast.Name(id=source), ifs=[]),
        ] if source == row and w.is_tensor(matrix) and w.holds(matrix, Tensor):
            if w.rank(matrix) == 2 and w.rank(item) == 0 and not w.mentions([item], [row]):
                numbers = sure_tensor(w, matrix)
                if not _is_only_summed(w, item):
                    numbers = stacks.merge_rows(w, numbers, 0)
                elif any(w.rank(part) for part in ast.walk(item) if w.holds(part, Tensor)):
                    raise NotVectorizable
                return (
                    PythonVectorizer(w, [{name: columns.rows_of(w, numbers)}], item)
                    .whole(item)
                    .text
                )
    raise NotVectorizable


def _is_only_summed(w: Writer, item: ast.expr) -> bool:
    """Then neither the order nor the shape of the items matters."""
    whole = w.parent(item)
    return sole_argument(w, w.parent(whole), "builtins.sum") is whole


def _cells(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    """Two loops that only pick `grid[y][x]` are one loop over the cells, of whatever rank."""
    names = stored_names([clause.target for clause in clauses])
    picks = [
        part
        for part in walk_scope([item], (ast.Subscript,))
        if isinstance(part, ast.Subscript | ast.Name) and w.mentions([part], names)
    ]
    if len(clauses) != 2 or len({ast.dump(part) for part in picks}) != 1:
        raise NotVectorizable
    if w.rank(picks[0]) is not None:
        raise NotVectorizable
    cells = PythonVectorizer(w, _independent_loops(w, clauses), picks[0]).cells(picks[0])
    one_loop = PythonVectorizer(w, [dict.fromkeys(names, columns.rows_of(w, cells.text))], item)
    one_loop.shared[ast.dump(picks[0])] = cells
    return one_loop.whole(item).text


def _grid(w: Writer, clauses: Clauses, item: ast.expr) -> str:
    """Vectorize all the loops at once, and those of directly nested comprehensions too."""
    flat_loops = len(clauses)
    while isinstance(item, ast.ListComp) and len(item.generators) == 1 and w.holds(item, Stack):
        clauses, item = [*clauses, *item.generators], item.elt
    batch = PythonVectorizer(w, _independent_loops(w, clauses), item).whole(item)
    text = batch.text
    for merged in range(1, flat_loops):
        text = stacks.merge_rows(
            w, text, None if batch.rank is None else batch.rank + len(clauses) - merged - 1, "cells"
        )
    return text


def _independent_loops(w: Writer, clauses: Clauses) -> list[dict[str, Column]]:
    names = stored_names([clause.target for clause in clauses])
    if any(
        clause.ifs or w.mentions([clause.iter], names) or columns.is_python(w, clause.iter)
        for clause in clauses
    ):
        raise NotVectorizable
    if len(names) < sum(len(stored_names([clause.target])) for clause in clauses):
        raise NotVectorizable
    return [
        columns.bind(w, clause.target, columns.source_of(w, clause.iter).columns)
        for clause in clauses
    ]


def _filtered(w: Writer, clause: ast.comprehension) -> dict[str, Column]:
    """The values that pass the clause's filters. The body never sees the others."""
    if columns.is_python(w, clause.iter):
        raise w.refusal(
            Cause.PYTHON_OBJECT, f"a tensor filters the Python items of {w.quoted(clause.iter)}"
        )
    bound = columns.bind(
        w, clause.target, columns.source_of(w, clause.iter, indexed=bool(clause.ifs)).columns
    )
    for index, test in enumerate(clause.ifs):
        if not w.is_tensor(test):
            raise w.refusal(Cause.PYTHON_OBJECT, f"the filter {w.quoted(test)} is not a tensor")
        mask = _mask(w, bound, test, is_filtered=index > 0)
        if len(bound) > 1:
            mask = w.reusable(mask, "keep")
        elif len(mask) > _SHORT:
            mask = w.named(mask, "keep")
        bound = {
            name: columns.rows_of(w, w.call("tf.boolean_mask", c.text, mask), c.is_index)
            for name, c in bound.items()
        }
    return bound


def _mask(w: Writer, bound: dict[str, Column], test: ast.expr, is_filtered: bool = False) -> str:
    with w.attempt(NotVectorizable, Refusal):
        batch = PythonVectorizer(w, [bound], test).whole(test, is_filtered)
        if batch.rank != 0:
            raise NotVectorizable
        return batch.text if w.dtype_of(test) == "bool" else w.fill("$x != 0", x=batch.text)
    return _map(w, bound, [test], lambda: conditions.truth(w, test), "bool")


def _masked_python_items(w: Writer, clause: ast.comprehension, item: ast.expr) -> str:
    """`[f(x) for x in python_list if tensor]`: compute every item, and keep some."""
    if not effects.cannot_fail(w, item):
        raise w.refusal(
            Cause.RUNS_TWICE,
            f"{w.quoted(item)} would run for the items that the filter rejects too",
        )
    if any(isinstance(part, ast.Call | ast.Div | ast.Pow) for part in ast.walk(item)):
        w.doubt(
            Cause.ERROR_DIFFERS,
            f"{w.quoted(item)} is computed for the items that the filter rejects too",
        )
    plain = ast.comprehension(
        clause.target, clause.iter, [test for test in clause.ifs if not w.is_tensor(test)], 0
    )
    text = w.call("tf.stack", _python_list(w, [plain], lambda: _item(w, item)))
    tests = [test for test in clause.ifs if w.is_tensor(test)]
    if len(tests) > 1:
        raise w.refuse_use(item)
    return w.call(
        "tf.boolean_mask", text, _python_list(w, [plain], lambda: conditions.truth(w, tests[0]))
    )


def _function(
    w: Writer, bound: dict[str, Column], body: list[ast.AST], result: Callable[[], str]
) -> tuple[str, str, str]:
    """The function and the elements for tf.map_fn, and the one variable that it takes, if one."""
    used = [name for name in bound if w.mentions(body, [name])] or list(bound)[:1]
    has_inner_loop = any(isinstance(part, ast.comprehension) and part.ifs for part in body)
    if len(used) == 1 and not (has_inner_loop and w.plan.prelude is not None):
        with w.inside_lambda():
            return w.fill(f"lambda {used[0]}: $body", body=result()), bound[used[0]].text, used[0]
    if len(used) == 1:
        with w.inside_function() as lines:
            lines.append(f"return {result()}")
        return _define(w, used[0], used[0], lines), bound[used[0]].text, used[0]
    elements = f"({', '.join(bound[name].text for name in used)})"
    parameter = w.names.fresh("pair" if len(used) == 2 else "items")
    if w.plan.prelude is None:
        w.plan.overrides |= {
            node: f"{parameter}[{used.index(node.id)}]"
            for node in names_in(body)
            if node.id in used
        }
        return w.fill(f"lambda {parameter}: $body", body=result()), elements, ""
    with w.inside_lambda():
        lines = [f"{', '.join(used)} = {parameter}", f"return {result()}"]
    return _define(w, "_and_".join(used[:2]), parameter, lines), elements, ""


def _define(w: Writer, words: str, parameter: str, lines: list[str]) -> str:
    assert w.plan.prelude is not None
    name = w.names.fresh(f"per_{words}")
    w.plan.prelude.append(w.edit.block(f"def {name}({parameter}):", lines, w.near))
    return name


def _map(
    w: Writer,
    bound: dict[str, Column],
    body: list[ast.AST],
    result: Callable[[], str],
    dtype: DType,
) -> str:
    function, elements, variable = _function(w, bound, body, result)
    reads = [
        node for node in names_in(body) if node.id == variable and isinstance(node.ctx, ast.Load)
    ]
    return _map_call(
        w, function, elements, dtype, w.dtype_of(reads[0]) if reads else dtypes.UNKNOWN
    )


def _map_call(w: Writer, function: str, elements: str, dtype: DType, element_dtype: DType) -> str:
    w.heed(effects.check_loop_compiles(w))
    if dtypes.same(dtype, element_dtype):
        return w.call("tf.map_fn", function, elements)
    with w.attempt(Refusal):
        return w.call("tf.map_fn", function, elements, f"fn_output_signature={spell(w, dtype)}")
    return w.call(w.names.helper("_map_rows"), function, elements)


def _ragged(
    w: Writer,
    bound: dict[str, Column],
    body: list[ast.AST],
    result: Callable[[], str],
    dtype: DType,
    item_shape: tuple[int, ...] | None,
) -> str:
    """Join pieces whose lengths differ."""
    if w.under_xla(body[0]):
        raise w.refusal(
            Cause.NOT_UNDER_XLA, "XLA cannot join pieces whose lengths depend on the data"
        )
    function, elements, _ = _function(w, bound, body, result)
    if item_shape is None:
        raise w.refusal(Cause.RANK_UNSEEN, f"the rank of {w.quoted(body[0])} is not in sight")
    spec = w.fill(
        f"tf.RaggedTensorSpec({[None] * (1 + len(item_shape))}, $dtype, 0)", dtype=spell(w, dtype)
    )
    spec = w.named(spec, "spec") if Code(function).is_simple else spec
    return w.fill(
        "tf.map_fn($f, $x, fn_output_signature=$spec).values", f=function, x=elements, spec=spec
    )


def list_expression(w: Writer, node: ast.ListComp | ast.GeneratorExp) -> str:
    first = node.generators[0]
    if (
        len(node.generators) == 1
        and columns.is_python(w, first.iter)
        and any(map(w.is_tensor, first.ifs))
    ):
        _check_item(w, w.value(node.elt), node.elt)
        return _masked_python_items(w, first, node.elt)
    return comprehension(w, node, node.generators, node.elt, w.consumers(node))


def mapped(w: Writer, call: ast.Call) -> str:
    """`map(function, tensor)`."""
    result = w.value(call)
    if not isinstance(result, Stack) or call.keywords:
        raise w.refuse_use(call)
    function, sources = call.args[0], call.args[1:]
    if isinstance(function, ast.Lambda) and len(function.args.args) == len(sources) == 1:
        clause = ast.comprehension(
            ast.Name(function.args.args[0].arg, ast.Store()), sources[0], [], 0
        )
        return comprehension(w, call, [clause], function.body, w.consumers(call))
    name = w.callee(ast.Call(function, [], []))
    if name in ("builtins.int", "builtins.float") and w.dtype_of(sources[0]) == "string":
        return strings.to_number(w, w.code(sources[0]), w.dtype(result))
    if len(sources) > 1 or name.startswith(("builtins.", "np.", "math.")):
        raise w.refuse_use(call)
    _check_item(w, result.item, function)
    check_lazy(w, call, w.consumers(call))
    if not isinstance(result.item, Tensor | Unknown):
        raise w.refuse_use(call)
    w.check_traceable_once(call, [call])
    return _map_call(
        w, w.code(function), all_items(w, sources[0]), w.dtype(result), w.dtype_of(sources[0])
    )


def all_items(w: Writer, node: ast.expr) -> str:
    """The tensor that holds what iterating over the node yields."""
    if not w.holds(node, Rows):
        return w.code(node)
    found = columns.source_of(w, node).columns
    if not isinstance(found, Column):
        raise w.refuse_use(w.parent(node))
    return found.text
