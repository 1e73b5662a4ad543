"""What changes for the eager callers of a function that becomes a tf.function."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis import dtypes, shapes
from graphsafe.analysis.flow import names_in, stored_names, walk_scope
from graphsafe.analysis.frames import Frame
from graphsafe.analysis.invocation import parameters_of
from graphsafe.analysis.joins import join_all, without_none
from graphsafe.analysis.models import keras
from graphsafe.analysis.project import Module
from graphsafe.analysis.results import Analysis
from graphsafe.analysis.values import (
    MISSING,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Instance,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    is_none,
    is_real,
    known,
    parts,
)
from graphsafe.lowering.draft import Refusal
from graphsafe.lowering.writer import Writer
from graphsafe.migrate.region import (
    Held,
    Region,
    WriterFor,
    arguments_of,
    body_of,
    callee_name,
    value_at,
)

Link = tuple[Frame, ast.Call]
LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
_GROWS = ("concat", "concatenate", "append", "hstack", "vstack", "boolean_mask")
_TAKES_SIZES = (
    ".ones",
    ".zeros",
    ".fill",
    "tf.range",
    ".arange",
    "tf.random.normal",
    "tf.random.uniform",
)
_CASTS_ITSELF = ("keras.losses.", "keras.metrics.", "tf.cast", "tf.one_hot", "tf.nn.sparse_")


def eager_calls(analysis: Analysis, frames: list[Frame]) -> list[Link]:
    links = (link for frame in frames for link in analysis.callers[frame])
    return list(
        dict.fromkeys(
            (caller, site)
            for caller, site in links
            if not caller.traced and site in caller.facts and isinstance(site, ast.Call)
        )
    )


def loops_around(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    for above in module.ancestors(node):
        if isinstance(above, ast.FunctionDef | ast.Lambda):
            return
        if isinstance(above, LOOPS) and node not in ast.walk(getattr(above, "iter", ast.Pass())):
            yield above


def _repeats(analysis: Analysis, frame: Frame, seen: frozenset[Frame] = frozenset()) -> bool:
    """Does the program in sight run this function more than once?"""
    links = {
        (caller, site)
        for each in analysis.frames_of[frame.node]
        for caller, site in analysis.callers[each]
        if caller.facts
    }
    return len({site for _, site in links}) > 1 or any(
        any(loops_around(caller.module, site))
        or (caller not in seen and _repeats(analysis, caller, seen | {frame}))
        for caller, site in links
    )


def check_arguments(region: Region, frames: list[Frame]) -> None:
    """Each new Python value, and each new shape, makes a tf.function trace again."""
    links = eager_calls(region.analysis, frames)
    for caller, call in links:
        for argument in arguments_of(call):
            value = without_none(value_at(caller, argument))
            leaves = list(keras.leaves(value))
            if any(_is_number(leaf) for leaf in leaves) and _varies(
                region.analysis, caller, argument
            ):
                raise Held(caller.module, argument, "each new Python value would trace it again")
            if any(
                isinstance(leaf, Tensor) or leaf is TENSORS for leaf in leaves
            ) and _changes_shape(caller, argument):
                raise Held(caller.module, argument, "each new shape would trace it again")
            if (
                isinstance(value, Unknown)
                and value is not TENSORS
                and _varies(region.analysis, caller, argument)
            ):
                _check_unseen(frames, caller, call, argument)
    _check_variable_owners(region, frames, links)
    _check_late_variables(region, frames)


def _is_number(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.role in (Role.NUMBER, Role.TEXT, Role.BYTES) and value.dtype != "bool"
    return isinstance(value, Scalar) and value.type not in ("bool", "none")


def _varies(analysis: Analysis, caller: Frame, argument: ast.expr) -> bool:
    loops = list(loops_around(caller.module, argument))
    names = {name.id for name in names_in([argument])}
    rebound = {name.id for name in names_in(loops) if isinstance(name.ctx, ast.Store)}
    stored = {
        node.attr
        for loop in loops
        for node in ast.walk(loop)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    for part in ast.walk(argument):
        is_drawn = isinstance(part, ast.Call) and callee_name(caller, part) != "builtins.len"
        is_counter = isinstance(part, ast.Attribute) and (
            part.attr in stored or part.attr in caller.module.restored_attributes
        )
        if (is_drawn or is_counter) and (loops or _repeats(analysis, caller)):
            return True
    if names & (rebound | caller.module.rebound_names):
        return True
    is_constant = getattr(value_at(caller, argument), "value", MISSING) is not MISSING
    is_parameter = isinstance(caller.node, ast.FunctionDef) and not names.isdisjoint(
        p.arg for p in parameters_of(caller.node)
    )
    return (
        is_parameter
        and not is_constant
        and any(any(loops_around(above.module, site)) for above, site in analysis.callers[caller])
    )


def _changes_shape(caller: Frame, argument: ast.expr) -> bool:
    names = {name.id for name in names_in([argument])}
    for loop in loops_around(caller.module, argument):
        counters = set(stored_names([loop])) | {
            n.id for n in names_in([loop]) if isinstance(n.ctx, ast.Store)
        }
        sources = [argument] + [
            node.value
            for node in ast.walk(loop)
            if isinstance(node, ast.Assign) and names & set(stored_names(node.targets))
        ]
        for part in (part for source in sources for part in ast.walk(source)):
            if (
                isinstance(part, ast.Slice)
                and bool(part.lower) != bool(part.upper)
                and counters & {n.id for n in names_in([part])}
            ):
                return True
            if callee_name(caller, part).endswith(_TAKES_SIZES) and isinstance(part, ast.Call):
                is_fixed = shapes.is_known(getattr(value_at(caller, part), "shape", shapes.ANY))
                if (
                    not is_fixed
                    and counters & {n.id for n in names_in(part.args[:1])}
                    and "shape" not in ast.unparse(part)
                ):
                    return True
            if callee_name(caller, part).endswith(_GROWS) and names & {
                n.id for n in names_in([part])
            }:
                return True
        for header in getattr(loop, "generators", [loop]):
            if isinstance(header, ast.For | ast.comprehension) and names & {
                n.id for n in names_in([header.target])
            }:
                if any(_has_many_shapes(value_at(caller, part)) for part in ast.walk(header.iter)):
                    return True
    return False


def _has_many_shapes(source: Value) -> bool:
    """A last batch that is shorter costs one more trace, which is no matter."""
    if isinstance(source, Dataset):
        return any(
            shapes.DYNAMIC in leaf.shape or shapes.LOST in leaf.shape
            for leaf in keras.leaves(source.element)
            if isinstance(leaf, Tensor)
        )
    if isinstance(source, Seq) and source.items:
        return (
            len(
                {
                    tuple(getattr(leaf, "shape", ()) for leaf in keras.leaves(item))
                    for item in source.items
                }
            )
            > 2
        )
    return False


def _check_unseen(frames: list[Frame], caller: Frame, call: ast.Call, argument: ast.expr) -> None:
    """It is an array or a tensor if it only goes to Keras, which also takes any dtype."""
    function = frames[0].node
    assert isinstance(function, ast.FunctionDef | ast.Lambda)
    names = [parameter.arg for parameter in parameters_of(function)]
    keyword = next((each.arg for each in call.keywords if each.value is argument), None)
    is_bound = bool(
        frames[0].function
        and frames[0].function.owner
        and frames[0].function.binding != "staticmethod"
    )
    index = call.args.index(argument) + is_bound if argument in call.args else len(names)
    name = keyword or (names[index] if index < len(names) else "")
    uses = [
        (frame, node)
        for frame in frames
        for node in body_of(frame)
        if isinstance(node, ast.Name) and node.id == name
    ]
    if not name or not all(_goes_to_keras(frame, use) for frame, use in uses):
        raise Held(caller.module, argument, "it changes from call to call, and may be no tensor")


def _goes_to_keras(frame: Frame, use: ast.AST) -> bool:
    user = frame.module.parent(use)
    user = frame.module.parent(user) if isinstance(user, ast.keyword) else user
    if not isinstance(user, ast.Call):
        return False
    callee = value_at(frame, user.func)
    return bool(keras.kind_of(getattr(callee, "receiver", callee))) or callee_name(
        frame, user
    ).startswith(_CASTS_ITSELF)


def _check_variable_owners(region: Region, frames: list[Frame], links: list[Link]) -> None:
    """A tf.function may create variables on its first call only, as a new optimizer or model does."""
    function = frames[0].function
    closure = function.closure if function else None
    if not isinstance(frames[0].node, ast.FunctionDef | ast.Lambda):
        return
    is_method = bool(function and function.owner and not function.binding)
    for parameter in parameters_of(frames[0].node)[is_method:]:
        owners = [
            {held for held in keras.leaves(frame.facts[parameter]) if _creates_variables(held)}
            for frame in frames
        ]
        for owner in set().union(*owners):
            assert isinstance(owner, Instance)
            is_made_again = any(loops_around(owner.home.module, owner.site)) or (
                not _is_within(closure, owner.home) and _repeats(region.analysis, owner.home)
            )
            if (
                is_made_again
                or any(each != owners[0] for each in owners)
                or _varies_as_object(links, frames[0], parameter)
            ):
                raise Held(
                    owner.home.module,
                    owner.site,
                    "a tf.function cannot create the variables of a second one",
                )
            if not _is_within(closure, owner.home) and (
                start := _unseen_start(region.analysis, owner.home)
            ):
                reason = "a second call would bring a new model, whose variables a tf.function cannot create"
                region.doubts.append(Held(start.module, start.node, reason))


def _check_late_variables(region: Region, frames: list[Frame]) -> None:
    """A flag that changes brings a second trace, too late for what only that one would build."""
    for parameter in ast.walk(getattr(frames[0].node, "args", ast.Pass())):
        given = [frame.facts.get(parameter) for frame in frames]
        if (
            not all(isinstance(value, Scalar) for value in given)
            or known(join_all(filter(None, given))) is not MISSING
        ):
            continue
        for frame, node in Region(region.analysis, frames).nodes():
            callee = value_at(frame, node.func) if isinstance(node, ast.Call) else UNKNOWN
            owner = getattr(callee, "receiver", callee)
            builds = _creates_variables(owner) and not getattr(owner, "external", "").endswith(
                "Dropout"
            )
            tests = (
                [
                    above.test
                    for above in frame.module.ancestors(node)
                    if isinstance(above, ast.If | ast.IfExp)
                ]
                if builds
                else []
            )
            if any(name.id == getattr(parameter, "arg", "") for name in names_in(tests)):
                raise Held(
                    frame.module,
                    node,
                    "it may create variables on a later call, which a tf.function refuses",
                )


def _unseen_start(analysis: Analysis, frame: Frame) -> Frame | None:
    """The function above this one that nothing in sight calls, unless it is a program's `main`."""
    seen = {frame}
    while links := [
        caller for caller, _ in analysis.callers[frame] if caller.facts and caller not in seen
    ]:
        seen.add(frame := links[0])
    return frame if getattr(frame.node, "name", "main") != "main" else None


def _varies_as_object(links: list[Link], frame: Frame, parameter: ast.arg) -> bool:
    given = frame.facts[parameter]
    return any(
        value_at(caller, argument) is given
        and isinstance(argument, ast.Name)
        and any(
            argument.id in stored_names([loop]) for loop in loops_around(caller.module, argument)
        )
        for caller, call in links
        for argument in arguments_of(call)
    ) or not isinstance(given, Instance | Seq | Dict)


def _is_within(closure: Frame | None, home: Frame) -> bool:
    """A function that is defined beside its model is a new tf.function for each model."""
    return closure is not None and (closure is home or closure.function is not None)


def _creates_variables(value: Value) -> bool:
    return isinstance(value, Instance) and any(
        getattr(held, "external", "").startswith("keras.optimizers.")
        or keras.kind_of(held) in ("layer", "model")
        for held in keras.objects_in(value)
    )


def keep_result_types(region: Region, frames: list[Frame], writer: WriterFor) -> None:
    """A graph returns tensors, so its callers convert what used to be a Python or NumPy value."""
    result = join_all(frame.result or UNKNOWN for frame in frames)
    module, function = frames[0].module, frames[0].node
    patterns = [_conversion(module, function, part) for part in parts(result) or [result]]
    if not any(patterns):
        return
    links = eager_calls(region.analysis, frames)
    if not links:
        region.doubts.append(
            Held(module, function, "callers out of sight would get tensors from it")
        )
    for call, caller in {call: caller for caller, call in links}.items():
        _convert_at(writer(caller.module, call), call, result, patterns)
    for statement in walk_scope(
        getattr(function, "body", []) if isinstance(function, ast.FunctionDef) else []
    ):
        if isinstance(statement, ast.Return) and statement.value:
            w = writer(module, statement)
            value = statement.value
            items = (
                value.values
                if isinstance(value, ast.Dict)
                else value.elts
                if isinstance(value, ast.Tuple | ast.List)
                else [value]
            )
            w.replace(
                statement,
                w.splice(statement, {item: w.text(_tensor_inside(w, item)) for item in items}),
            )


def _conversion(module: Module, function: ast.AST, value: Value) -> str:
    value = without_none(value)
    if is_real(value) or is_none(value) or isinstance(value, Unknown):
        return ""
    if isinstance(value, Tensor) and value.role is Role.ARRAY:
        return "$x.numpy()"
    python = (
        value.type
        if isinstance(value, Scalar)
        else dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "")
        if isinstance(value, Tensor)
        else ""
    )
    if python in ("int", "float", "bool"):
        return f"{python}($x)"
    if isinstance(value, Seq | Dict) and not any(
        _conversion(module, function, part) for part in parts(value)
    ):
        return ""
    raise Held(
        module,
        function,
        "its callers would get tensors for Python values"
        if not isinstance(value, Stack)
        else "its callers would get a tensor for a list",
    )


def _tensor_inside(w: Writer, node: ast.expr) -> ast.expr:
    """`loss`, from `float(loss.numpy())`."""
    inner = node
    while isinstance(inner, ast.Call) and not is_real(w.value(inner)):
        if (
            isinstance(inner.func, ast.Attribute)
            and inner.func.attr in ("numpy", "item")
            and not inner.args
        ):
            inner = inner.func.value
        elif w.callee(inner) in ("builtins.float", "builtins.int", "builtins.bool") and inner.args:
            inner = inner.args[0]
        else:
            break
    return inner if is_real(w.value(inner)) else node


def _convert_at(w: Writer, call: ast.Call, result: Value, patterns: list[str]) -> None:
    parent = w.parent(call)
    if isinstance(parent, ast.Expr):
        return
    if not isinstance(result, Seq | Dict):
        if w.callee(parent) not in ("builtins.float", "builtins.int"):
            w.replace(call, w.fill(patterns[0], x=w.text(call)))
    elif (
        isinstance(parent, ast.Assign)
        and isinstance(target := parent.targets[0], ast.Tuple | ast.List)
        and len(target.elts) == len(patterns)
    ):
        names = (w.text(name) for name in target.elts)
        lines = [
            f"{name} = {w.fill(pattern, x=name)}"
            for name, pattern in zip(names, patterns, strict=True)
            if pattern and name != "_"
        ]
        w.replace(parent, w.lines(parent, [w.text(parent), *lines]))
    elif len(set(patterns)) > 1 or (isinstance(result, Seq) and result.fields):
        raise Refusal(f"{w.quoted(call)} would give tensors where it gives Python values")
    elif isinstance(result, Dict):
        w.replace(
            call,
            f"{{name: {w.fill(patterns[0], x='value')} for name, value in {w.text(call)}.items()}}",
        )
    else:
        items = f"{w.fill(patterns[0], x='value')} for value in {w.text(call)}"
        w.replace(call, f"[{items}]" if result.kind == "list" else f"tuple({items})")
