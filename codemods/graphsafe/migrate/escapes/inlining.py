"""Write the plain call that takes the place of a py_function."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import DATASET_TRACES, TraceKind
from graphsafe.analysis.domain.values import Function, Scalar, Seq, parts
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.flow import names_in, returned_by
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import called_by, has_no_value_yet
from graphsafe.lowering.core.writer import Writer
from graphsafe.migrate.escapes.outputs import PARAMETERS, Output, is_plain_tensor, results_of
from graphsafe.rewrite.code import Code


def inline_call(
    w: Writer, call: ast.Call, sightings: list[Sighting], outputs: list[Output]
) -> None:
    given = w.arguments(call, PARAMETERS)
    text = _plain_call(w, given["func"], given["inp"])
    parent = w.parent(call)
    if not outputs:
        w.edit.replace(call, text)
    elif results_of(sightings)[1]:
        _inline_several(w, call, text, sightings, outputs)
    elif not isinstance(sightings[0].result_types, Seq):
        _replace(w, call, outputs[0].adapted(w, text))
    elif isinstance(parent, ast.Subscript) and ast.unparse(parent.slice) in ("0", "-1"):
        _replace(w, parent, outputs[0].adapted(w, text))
    elif len(names := _unpacked(parent)) == 1:
        w.edit.replace(parent, f"{w.text(names[0])} = {outputs[0].adapted(w, text)}")
    else:
        w.edit.replace(call, f"[{outputs[0].adapted(w, text)}]")


def _unpacked(statement: ast.AST) -> list[ast.expr]:
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=names) | ast.List(elts=names)]):
            return names if all(isinstance(name, ast.Name) for name in names) else []
    return []


def _plain_call(w: Writer, function: ast.expr, inputs: ast.expr) -> str:
    if isinstance(inputs, ast.List | ast.Tuple) and not any(
        isinstance(e, ast.Starred) for e in inputs.elts
    ):
        arguments = [_as_tensor(w, each) for each in inputs.elts]
    elif all(map(is_plain_tensor, parts(w.value(inputs)))):
        arguments = [Code(w.text(inputs)).starred]
    else:
        reason = f"{w.quoted(inputs)} holds values that only the py_function converts"
        raise w.refusal(Cause.CALLERS_DIFFER, reason)
    if isinstance(function, ast.Lambda) and (body := _substituted(w, function, arguments)):
        return body
    return w.fill(
        "$f($rest)" if arguments else "$f()", f=w.text(function), rest=", ".join(arguments)
    )


def _as_tensor(w: Writer, node: ast.expr) -> str:
    found = [frame.facts.get(node) for frame in w.all_frames(node) if node in frame.facts]
    if found and all(value and is_plain_tensor(value) for value in found):
        return w.text(node)
    is_literal = isinstance(w.value(node), Scalar) and not names_in([node])
    return w.fill("tf.constant($x)" if is_literal else "tf.convert_to_tensor($x)", x=w.text(node))


def _substituted(w: Writer, function: ast.Lambda, arguments: list[str]) -> str | None:
    """The lambda's body, with its arguments in it, unless that would repeat or capture anything."""
    names = [parameter.arg for parameter in parameters_of(function)]
    has_scope = any(isinstance(n, ast.Lambda | ast.comprehension) for n in ast.walk(function.body))
    if has_scope or len(names) != len(arguments):
        return None
    changes: dict[ast.AST, str] = {}
    for name, argument in zip(names, arguments, strict=True):
        uses = [node for node in names_in([function.body]) if node.id == name]
        if argument.startswith("*") or not (Code(argument).is_simple or len(uses) == 1):
            return None
        changes |= dict.fromkeys(uses, argument)
    if function.args.defaults or function.args.kwonlyargs:
        return None
    return changes.get(function.body) or w.edit.splice(function.body, changes)


def _replace(w: Writer, node: ast.expr, text: str) -> None:
    """`dataset.map(lambda x: f(x))` is just `dataset.map(f)`."""
    holder, call = w.parent(node), Code(text).node
    if isinstance(holder, ast.Lambda) and isinstance(call, ast.Call):
        if _only_forwards(w, holder, node, call):
            node, text = holder, ast.unparse(call.func)
    w.edit.replace(node, text)


def _only_forwards(w: Writer, holder: ast.Lambda, body: ast.expr, call: ast.Call) -> bool:
    """Would the lambda only hand a dataset's element to a function that takes it as it is?"""
    if call.keywords or holder.args.defaults:
        return False
    name, passed = ast.unparse(call.func), [ast.unparse(each) for each in call.args]
    if passed != [p.arg for p in parameters_of(holder)] or name.partition(".")[0] in passed:
        return False
    written = [n for n in ast.walk(body) if isinstance(n, ast.expr) and w.text(n) == name]
    signature = open_parameters(w.value(written[0])) if written and Code(name).is_simple else None
    if not (signature and signature[2] <= len(passed) <= len(signature[1])):
        return False
    traces = (t for f in w.all_frames(body) for t in w.analysis.traces_entering.get(f, ()))
    return any(each.kind in DATASET_TRACES and each.site is w.parent(holder) for each in traces)


def _inline_several(
    w: Writer, call: ast.Call, text: str, sightings: list[Sighting], outputs: list[Output]
) -> None:
    parent = w.parent(call)
    names = _unpacked(parent)
    if names and isinstance(parent, ast.Assign) and len(names) == len(outputs):
        pairs = ((w.text(name), output) for name, output in zip(names, outputs, strict=True))
        casts = [
            f"{name} = {output.adapted(w, name)}"
            for name, output in pairs
            if name != "_" and not output.is_ready(w)
        ]
        w.edit.replace(parent, w.edit.lines(parent, [w.edit.splice(parent, {call: text}), *casts]))
        return
    result = sightings[0].result
    is_list = isinstance(result, Seq) and result.kind == "list"
    is_ready = all(output.is_ready(w) for output in outputs)
    if not is_ready and not _adapt_in_helper(w, sightings, outputs):
        text, is_list = _adapted_in_turn(w, text, outputs), True
    if not isinstance(sightings[0].result_types, Seq):
        w.edit.replace(call, w.fill("$x[0]", x=text))
    elif isinstance(parent, ast.Call) and w.callee(parent) == "builtins.tuple" and not is_list:
        _replace(w, parent, text)
    elif is_list or _takes_any_sequence(w, call):
        _replace(w, call, text)
    else:
        w.edit.replace(call, f"list({text})")


def _takes_any_sequence(w: Writer, call: ast.Call) -> bool:
    parent = w.parent(call)
    if isinstance(parent, ast.Return | ast.Lambda):
        kinds = (w.analysis.kinds_entering([frame]) for frame in w.all_frames(call))
        return all(TraceKind.DATASET_MAP in each for each in kinds)
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List):
        return True
    return all(isinstance(user, ast.Subscript | ast.Starred) for user in w.consumers(call))


def _adapted_in_turn(w: Writer, text: str, outputs: list[Output]) -> str:
    if any(not has_no_value_yet(output.value) for output in outputs):
        reason = "its function returns Python values that only the py_function converts"
        raise w.refusal(Cause.PYTHON_OBJECT, reason)
    item = w.fill("tf.cast(value, dtype)")
    if any(output.cuts_gradient for output in outputs):
        item = w.fill("tf.stop_gradient($x)", x=item)
    listed = ", ".join(output.spelt(w) for output in outputs)
    return f"[{item} for value, dtype in zip({text}, [{listed}])]"


def _adapt_in_helper(w: Writer, sightings: list[Sighting], outputs: list[Output]) -> bool:
    """A function that nothing else calls can return the declared dtypes itself."""
    frames = [frame for each in sightings for frame in called_by(each.call)]
    function = frames[0].node
    is_shared = any(
        site is not sightings[0].site
        for frame in w.analysis.frames_of[function]
        for _, site in w.analysis.callers[frame]
    )
    if is_shared or any(output.written for output in outputs):
        return False
    if frames[0].module is not w.module or not isinstance(function, ast.FunctionDef):
        return False
    returns = returned_by(function)
    if not all(
        isinstance(v, ast.Tuple | ast.List) and len(v.elts) == len(outputs) for v in returns
    ):
        return False
    _adapt_returns(w, returns, outputs, several=True)
    return True


def _adapt_returns(
    w: Writer, returns: list[ast.expr], outputs: list[Output], several: bool, form: str = "{}"
) -> None:
    for value in returns:
        if not several:
            text = outputs[0].adapted(w, w.text(value))
        elif isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(outputs):
            pairs = zip(value.elts, outputs, strict=True)
            changes = {item: output.adapted(w, w.text(item)) for item, output in pairs}
            text = w.edit.splice(value, changes)
        elif all(output.is_ready(w) for output in outputs):
            text = w.text(value)
        else:
            text = _adapted_in_turn(w, w.text(value), outputs)
        if form.format(text) != w.text(value):
            w.edit.replace(value, form.format(text))


def drop_decorator(
    w: Writer, decorator: ast.expr, sightings: list[Sighting], outputs: list[Output]
) -> None:
    """The function takes over the conversions of its inputs and of its results."""
    function, subject = w.parent(decorator), sightings[0].subject
    assert isinstance(function, ast.FunctionDef) and isinstance(subject, Function)
    start = w.source.line_starts[decorator.lineno - 1]
    end = w.source.line_starts[decorator.end_lineno or decorator.lineno]
    comment = w.source.text[w.source.span(decorator)[1] : end].strip()
    w.edit.add(start, end, f"{w.edit.indent(function)}{comment}\n" if comment else "")
    several, listed = results_of(sightings)[1], isinstance(sightings[0].result_types, Seq)
    if several and not listed:
        reason = "its function returns a sequence, of which the py_function keeps one item"
        raise w.refusal(Cause.CALLERS_DIFFER, reason)
    if outputs:
        form = "[{}]" if listed and not several else "{}"
        _adapt_returns(w, returned_by(function), outputs, several, form)
    converted = [
        w.fill(f"{parameter.arg} = tf.convert_to_tensor({parameter.arg})")
        for index, parameter in enumerate(parameters_of(function))
        if any(
            (given := each.call.arg(index, parameter.arg))
            and not is_plain_tensor(given)
            and not getattr(given, "cls", None)
            for each in sightings
        )
    ]
    if converted:
        first = function.body[ast.get_docstring(function) is not None]
        offset = w.source.span(first)[0]
        w.edit.add(offset, offset, w.edit.lines(first, [*converted, ""]))
