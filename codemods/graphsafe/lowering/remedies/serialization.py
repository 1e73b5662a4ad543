"""Datasets that are handed to code that wants bytes, and Examples built in Dataset.map."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Form
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    Dataset,
    Either,
    Instance,
    Seq,
    Tensor,
    Unknown,
    Value,
    parts,
)
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.control import branching
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.code import OR, Code


def _leaves(element: Value) -> list[Value]:
    return (
        [leaf for part in parts(element) for leaf in _leaves(part)] if parts(element) else [element]
    )


def _check_serializable(w: Writer, dataset: Dataset) -> None:
    if dataset.infinite:
        raise w.refusal(
            Cause.NOT_SERIALIZABLE,
            "the dataset repeats forever, so one pass over it never ends; `take` a part first",
        )
    for leaf in _leaves(dataset.element):
        if isinstance(leaf, Dataset):
            raise w.refusal(
                Cause.NOT_SERIALIZABLE,
                "its elements are still windows; `flat_map` them into batches first",
            )
        if isinstance(leaf, Instance):
            raise w.refusal(
                Cause.NOT_SERIALIZABLE,
                "its elements are ragged or sparse, which serialize_tensor cannot write",
            )


def _is_strings(dataset: Dataset) -> bool:
    element = dataset.element
    return isinstance(element, Tensor) and element.dtype == "string" and element.shape == ()


def _may_be_strings(dataset: Dataset) -> bool:
    element = dataset.element
    if not isinstance(element, Tensor):
        return isinstance(element, Unknown | Either)
    could_be = dtypes.kind(element.dtype) in "s?" and not shapes.rank(element.shape)
    return could_be and not _is_strings(dataset)


def _datasets(w: Writer, node: ast.expr) -> tuple[Dataset, bool]:
    """The dataset that an expression holds, and whether some caller passes something else."""
    values = [frame.facts[node] for frame in w.all_frames(node) if node in frame.facts]
    options = [
        option
        for value in values
        for option in (value.options if isinstance(value, Either) else [value])
    ]
    datasets = [option for option in options if isinstance(option, Dataset)]
    joined = join_all(datasets)
    if not isinstance(joined, Dataset):
        raise w.refusal(Cause.NOT_EVIDENT, f"{w.quoted(node)} is not plainly one dataset")
    for dataset in datasets:
        _check_serializable(w, dataset)
    if any(
        frame.traced and isinstance(frame.facts.get(node), Dataset) for frame in w.all_frames(node)
    ):
        raise w.refusal(
            Cause.ON_HOST, "this runs in a graph, where no Python loop can collect bytes"
        )
    if len({_is_strings(dataset) for dataset in datasets}) > 1:
        raise w.refusal(
            Cause.CALLERS_DIFFER,
            "some callers pass datasets of strings and some of tensors, which are written differently",
        )
    if any(map(_may_be_strings, datasets)):
        w.doubt(
            Cause.DTYPE_UNSEEN,
            f"the elements of {w.quoted(node)} are out of sight, and are taken not to be bytes already",
        )
    return joined, len(datasets) < len(options)


def _all_parts(w: Writer, dataset: Dataset, text: str) -> str:
    element = w.names.fresh("element")
    if _is_strings(dataset):
        return w.fill(f"[{element}.numpy() for {element} in $data]", data=text)
    if isinstance(dataset.element, Tensor):
        return w.fill(
            f"[tf.io.serialize_tensor({element}).numpy() for {element} in $data]", data=text
        )
    part = w.names.fresh("part")
    return w.fill(
        f"[tf.io.serialize_tensor({part}).numpy() for {element} in $data for {part} in tf.nest.flatten({element})]",
        data=text,
    )


def _callers_differ(w: Writer, node: ast.expr) -> Refusal:
    return w.refusal(
        Cause.CALLERS_DIFFER, f"{w.quoted(node)} holds a dataset for only some callers"
    )


def _if_dataset(w: Writer, statement: ast.stmt, node: ast.expr, lines: list[str]) -> str:
    if not isinstance(node, ast.Name | ast.Attribute):
        raise _callers_differ(w, node)
    test = w.fill("isinstance($x, tf.data.Dataset)", x=w.text(node))
    return w.edit.block(f"if {test}:", lines, statement)


def _guarded(w: Writer, statement: ast.stmt, node: ast.expr, lines: list[str]) -> str:
    """Keep the statement as it is for the callers that pass bytes."""
    branch = _if_dataset(w, statement, node, lines)
    old = w.text(statement)
    rest = old if isinstance(statement, ast.Return) else w.edit.block("else:", [old], statement)
    return w.edit.lines(statement, [branch, rest])


def dataset_as_bytes(w: Writer, event: Event) -> None:
    call = event.node
    assert isinstance(call, ast.Call)
    statement = w.near = w.module.statement_of(call)
    argument = next(iter(w.arguments(call, ["value"]).values()))
    if event.form is Form.WRITE:
        _write(w, statement, call, argument)
    elif event.form is Form.BYTES_LIST:
        items = argument.elts if isinstance(argument, ast.List | ast.Tuple) else []
        _into_list(w, statement, argument, items[0] if len(items) == 1 else argument)
    else:
        _serialized(w, statement, call, argument)


def _write(w: Writer, statement: ast.stmt, call: ast.Call, node: ast.expr) -> None:
    dataset, is_shared = _datasets(w, node)
    if not isinstance(statement, ast.Expr) or statement.value is not call:
        raise w.refusal(Cause.NOT_EVIDENT, "the result of `write` is used")
    element, write = w.names.fresh("element"), w.text(call.func)
    body = [f"{write}({element}.numpy())"]
    if not _is_strings(dataset):
        example, held, part = map(w.names.fresh, ("example", "parts", "part"))
        body = [
            w.fill(
                f"{held} = [tf.io.serialize_tensor({part}).numpy() for {part} in tf.nest.flatten({element})]"
            ),
            w.fill(f"{example} = tf.train.Example()"),
            w.fill(f'{example}.features.feature["components"].bytes_list.value.extend({held})'),
            f"{write}({example}.SerializeToString())",
        ]
    loop = w.edit.block(f"for {element} in {Code(w.text(node)).within(OR)}:", body, statement)
    if not w.style.has_line_alone(statement):
        raise w.refusal(
            Cause.NOT_AT_HAND, f"{w.quoted(statement)} shares its line with another statement"
        )
    w.edit.replace(statement, _guarded(w, statement, node, [loop]) if is_shared else loop)


def _into_list(w: Writer, statement: ast.stmt, argument: ast.expr, node: ast.expr) -> None:
    dataset, is_shared = _datasets(w, node)
    text = _all_parts(w, dataset, w.text(node))
    if not is_shared:
        w.edit.replace(argument, text)
    elif hasattr(statement, "body") or isinstance(w.scope_of(node), ast.Lambda):
        choice = "$new if isinstance($x, tf.data.Dataset) else $old"
        w.edit.replace(argument, w.fill(choice, new=text, x=w.text(node), old=w.text(argument)))
    else:
        name = w.names.fresh("parts")
        lines = [f"{name} = {text}", w.edit.splice(statement, {argument: name})]
        w.edit.replace(statement, _guarded(w, statement, node, lines))


def _past_numpy(w: Writer, node: ast.expr) -> ast.expr:
    """The node with the `.numpy()` calls that follow it."""
    while (
        isinstance(above := w.parent(node), ast.Attribute)
        and above.attr == "numpy"
        and isinstance(outer := w.parent(above), ast.Call)
    ):
        node = outer
    return node


def _serialized(w: Writer, statement: ast.stmt, call: ast.Call, node: ast.expr) -> None:
    """`tf.io.serialize_tensor(dataset)`, whose bytes go on to a BytesList or a writer."""
    use = result = _past_numpy(w, call)
    if isinstance(assign := w.parent(result), ast.Assign) and isinstance(
        name := assign.targets[0], ast.Name
    ):
        readers = w.flow(call).readers(name)
        if len(readers) != 1:
            return _as_one_value(w, call, node)
        use = _past_numpy(w, readers[0])
    holder = w.parent(use)
    consumer = w.parent(holder) if isinstance(holder, ast.List | ast.keyword) else holder
    consumer = w.parent(consumer) if isinstance(consumer, ast.keyword) else consumer
    owner = w.value(consumer.func) if isinstance(consumer, ast.Call) else None
    takes_bytes = (
        w.callee(consumer) == "tf.train.BytesList"
        or getattr(getattr(owner, "receiver", None), "external", "") == "tf.io.TFRecordWriter"
    )
    if not isinstance(consumer, ast.Call) or not (takes_bytes or _wraps_in_bytes_list(w, consumer)):
        return _as_one_value(w, call, node)
    dataset, is_shared = _datasets(w, node)
    if is_shared:
        last = w.module.statement_of(consumer)
        if w.callee(consumer) != "tf.train.BytesList" or not isinstance(holder, ast.List):
            raise _callers_differ(w, node)
        if last is statement:
            return _into_list(w, statement, holder, node)
        if not isinstance(last, ast.Return) or branching.following(w, statement) != [last]:
            raise _callers_differ(w, node)
        held = w.names.fresh("parts")
        lines = [
            f"{held} = {_all_parts(w, dataset, w.text(node))}",
            w.edit.splice(last, {holder: held}),
        ]
        return w.edit.replace(
            statement,
            w.edit.lines(statement, [_if_dataset(w, statement, node, lines), w.text(statement)]),
        )
    # Hand the dataset itself on; the next pass then writes the loop where the bytes are wanted.
    changes = {result: w.text(node)} | ({use: w.text(name)} if use is not result else {})
    for place, text in changes.items():
        if text != w.text(place):
            w.edit.replace(place, text)
    return None


def _as_one_value(w: Writer, call: ast.Call, node: ast.expr) -> None:
    """Where one bytes value is needed, it is the vector of the parts, serialized in its turn."""
    if _datasets(w, node)[1]:
        raise _callers_differ(w, node)
    w.doubt(
        Cause.A_CHOICE,
        "a dataset has no single bytes value; this one holds its serialized parts, "
        "which `tf.io.parse_tensor(value, tf.string)` gives back",
    )
    w.edit.replace(call, w.call(w.names.helper("_serialize_dataset"), w.text(node)))


def _callees(w: Writer, call: ast.Call) -> list[Frame]:
    return [callee for f in w.all_frames(call) for site, callee in f.callees if site is call]


def _wraps_in_bytes_list(w: Writer, call: ast.Call) -> bool:
    callees = _callees(w, call)
    return bool(callees) and all(
        "BytesList" in callee.module.source.segment(callee.node) for callee in callees
    )


def example_into_loop(w: Writer, mapping: ast.Call) -> None:
    """`for record in dataset.map(build): writer.write(record.numpy())`."""
    assert isinstance(mapping.func, ast.Attribute)
    dataset = w.value(mapping.func.value)
    element = dataset.element if isinstance(dataset, Dataset) else Unknown()
    users = w.consumers(mapping)
    loop = users[0] if len(users) == 1 else None
    as_numpy = isinstance(loop, ast.Attribute) and loop.attr == "as_numpy_iterator"
    loop = w.parent(w.parent(loop)) if loop and as_numpy else loop
    if (
        not isinstance(loop, ast.For)
        or not isinstance(loop.target, ast.Name)
        or w.traced_frames(loop)
        or not w.style.starts_line(loop.body[0])
    ):
        raise w.refusal(
            Cause.NOT_EVIDENT, "the mapped dataset is not consumed by one Python loop alone"
        )
    record = loop.target.id
    reads = [
        node
        for node in ast.walk(loop)
        if isinstance(node, ast.Name) and node.id == record and node is not loop.target
    ]
    calls = [w.parent(w.parent(read)) for read in reads]
    if not as_numpy and not all(
        isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "numpy" for call in calls
    ):
        raise w.refusal(Cause.NOT_EVIDENT, f"the loop uses `{record}` as a tensor")
    if isinstance(element, Unknown):
        w.doubt(
            Cause.VALUE_UNSEEN,
            "the structure of the dataset's elements is not in sight, and is taken from the parameters",
        )
    function = w.arguments(mapping, ["map_func"])["map_func"]
    callees = _callees(w, mapping)
    if not all(getattr(callee.result, "type", "") == "bytes" for callee in callees):
        raise w.refusal(
            Cause.NOT_EVIDENT, f"{w.quoted(function)} does not plainly return the serialized bytes"
        )
    w.near = loop
    name = w.names.fresh("element")
    counted = getattr(getattr(callees[0].node, "args", None), "args", [])
    spreads = (isinstance(element, Seq) and not element.fields) or (
        isinstance(element, Unknown) and len([p for p in counted if p.arg != "self"]) > 1
    )
    built = w.fill(f"{record} = $f({'*' * spreads}{name})", f=w.text(function))
    source = w.text(mapping.func.value)
    changes: dict[ast.AST, str] = {
        loop.target: name,
        **({} if as_numpy else dict.fromkeys(calls, record)),
    }
    assignment = w.module.statement_of(mapping)
    if assignment is loop:
        changes[loop.iter] = source
    else:
        stored = w.text(assignment.targets[0]) if isinstance(assignment, ast.Assign) else ""
        if (isinstance(function, ast.Lambda) and w.mentions([function], [stored])) or not stored:
            raise w.refuse_use(mapping)
        changes[loop.iter] = stored
        w.edit.replace(mapping, source)
    start = w.source.span(loop.body[0])[0]
    w.edit.replace(
        loop,
        w.edit.splice(loop, changes, [(start, start, f"{built}\n{w.edit.indent(loop.body[0])}")]),
    )
