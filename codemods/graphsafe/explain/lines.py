"""Say whether a line is traced, through which calls, and what each name there holds."""

import ast
from pathlib import Path

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    MISSING,
    Dataset,
    Dict,
    Hint,
    Instance,
    Role,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    is_real,
)
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.outcomes import inspect
from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import SettingsFor, tuned_interpreter, workspaces
from graphsafe.lowering.remedies.elements import describe as describe_element
from graphsafe.model import GraphsafeError
from graphsafe.report import text

MAX_CONTEXTS = 5


def explain(path: Path, cell: int, line: int, settings_for: SettingsFor) -> str:
    with tuned_interpreter():
        spaces = workspaces([path], settings_for)
        if not path.is_file() or not spaces:
            raise GraphsafeError(f"{path}: not a file, or excluded by the settings")
        space = spaces[0]
        analysis = space.analyse(space.read(), no_progress)
        outcome = inspect(space, analysis)
    module = analysis.project.modules.get(path.resolve())
    if module is None or module.problem:
        raise GraphsafeError(f"{path}: {(space.skipped + outcome.skipped)[0].reason}")
    if module.source.notebook and not cell:
        raise GraphsafeError(f"{path}: name the cell too, as {path}:cell3:{line}")
    row = module.source.line_of_cell(cell, line)
    if not module.source.has_line(cell, line):
        raise GraphsafeError(f"{path} has no line {line}")
    parts = [f"    {text.printable(module.source.saved_line(row)).strip()}\n"]
    parts += contexts_of(analysis, module, row)
    found = (f for f in outcome.findings if (f.cell or 0, f.line) == (cell, line))
    parts += [text.finding_text(finding, text.Paint(False)) for finding in found]
    return "\n".join(parts)


def contexts_of(analysis: Analysis, module: Module, row: int) -> list[str]:
    """A paragraph for each way in which a line of the module's text is reached."""
    here = [node for node in ast.walk(module.tree) if getattr(node, "lineno", 0) == row]
    live = [frame for frame in analysis.live if frame.module is module]
    frames = [frame for frame in live if any(node in frame.facts for node in here)]
    if not frames:  # a statement such as `return 1` holds no expression worth recording
        bodies = ((frame, frame.function.node) for frame in live if frame.function)
        frames = [frame for frame, node in bodies if node.lineno <= row <= (node.end_lineno or 0)]
    frames.sort(key=lambda frame: not analysis.is_traced(frame))
    contexts = list(dict.fromkeys(_context(analysis, frame, here) for frame in frames))
    parts = contexts[:MAX_CONTEXTS] or ["Not traced: no traced code in sight reaches this line.\n"]
    if more := contexts[MAX_CONTEXTS:]:
        parts.append(f"And {text.plural(len(more), 'more context')}.\n")
    return parts


def _context(analysis: Analysis, frame: Frame, nodes: list[ast.AST]) -> str:
    if analysis.is_traced(frame):
        how = f"{'with' if frame.mode.autograph else 'without'} AutoGraph{', under XLA' * frame.mode.xla}"
        heading = f"Traced {how}: {text.chain(analysis.chain(frame))}"
    else:
        why = ", under an eager switch" if frame.traced else " here"
        heading = f"Not traced: it runs eagerly{why}."
    held = {}
    names = (node for node in nodes if isinstance(node, ast.Name | ast.arg | ast.Attribute))
    for node in sorted(names, key=lambda node: node.col_offset):
        if node in frame.facts and (described := describe(frame.facts[node])):
            held[node.arg if isinstance(node, ast.arg) else ast.unparse(node)] = described
    listed = (f"    {name}: {text.printable(described)}\n" for name, described in held.items())
    return f"{heading}\n{''.join(listed)}"


def describe(value: Value) -> str:
    """Empty for modules, functions and the like."""
    match value:
        case Tensor(role=Role.TENSOR | Role.VARIABLE | Role.ARRAY):
            kind = value.role.value
            if value.role is Role.TENSOR:
                kind = f"{'symbolic' if value.symbolic else 'eager'} {kind}"
            if value.symbolic and not is_real(value):
                kind += " made from a symbolic tensor"
            dtype = f", dtype {value.dtype}" if dtypes.is_known(value.dtype) else ""
            return f"{kind}{dtype}, shape {shapes.describe(value.shape)}"
        case Tensor():
            return value.role.value + " eagerly, and a symbolic tensor in a graph" * value.symbolic
        case Scalar():
            return f"Python {value.type}" if value.value is MISSING else f"{value.value!r}"
        case Seq():
            length = "" if value.items is None else f" of {len(value.items)}"
            return f"Python {value.kind}{length}"
        case Dict():
            return "Python dict"
        case Stack():
            return "list whose length depends on a tensor"
        case StaticShape():
            return f"static shape {shapes.describe(value.sizes)}"
        case Dataset():
            return f"tf.data.Dataset of {describe_element(value.element)}"
        case Instance():
            return f"{value.cls.node.name if value.cls else value.external} object"
        case Unknown(hint=Hint.TENSORS):
            return "a tensor, or a structure of tensors"
        case Unknown():
            return "not known"
    return ""
