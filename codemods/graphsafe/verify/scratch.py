"""Lay out the folder that the user's interpreter finds on its path: the probe and its plan."""

import ast
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphsafe.inputs.cells import SHARED
from graphsafe.inputs.source import Source
from graphsafe.model import GraphsafeError, UnusableFile
from graphsafe.verify.change import names
from graphsafe.verify.change.outline import Function, Statement
from graphsafe.verify.change.pairing import Definition, meaning
from graphsafe.verify.change.subjects import Subject
from graphsafe.verify.change.survey import Survey
from graphsafe.verify.change.versions import notebook_of
from graphsafe.verify.probe.rewritten import position
from graphsafe.verify.process import ending_as_interrupt

_PROBE = Path(__file__).with_name("probe")


@contextmanager
def folder() -> Iterator[Path]:
    with (
        ending_as_interrupt(),
        tempfile.TemporaryDirectory(prefix="graphsafe-", ignore_cleanup_errors=True) as name,
    ):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(_PROBE, Path(name, "_graphsafe_probe"), ignore=caches)
        shutil.copy(_PROBE / "sitecustomize.py", name)
        yield Path(name).resolve()


def lay_out_whole(
    folder: Path, sources: Mapping[Path, Source], command: Sequence[str], plan: dict[str, Any]
) -> None:
    """The program loads these sources in the place of their files."""
    if (notebook := notebook_of(command)) and notebook not in sources:
        try:
            sources = {**sources, notebook: Source.read(notebook)}
        except UnusableFile as error:
            raise GraphsafeError(f"{command[0]}: cannot be run: {error}") from error
    files = {}
    for index, (path, source) in enumerate(sources.items()):
        files[os.path.realpath(path)] = {"shown": _copy(folder / str(index) / path.name, source)}
    (folder / "plan.json").write_text(
        json.dumps({"is_whole": True, "files": files, **plan}), "utf-8"
    )


def with_real_paths(text: str, folder: Path, sources: Mapping[Path, Source]) -> str:
    for index, path in enumerate(sources):
        text = text.replace(str(folder / str(index) / path.name), str(path))
    return text


def _copy(path: Path, source: Source | None) -> str:
    """Of a notebook, the code of the cells that share its names, line for line."""
    path.parent.mkdir(parents=True)
    if source and source.notebook:
        lines = enumerate(source.lines, 1)
        shared = (line if source.namespace_at(number) is SHARED else "" for number, line in lines)
        path.write_text("\n".join(shared), "utf-8")
    else:
        path.write_bytes(source.encoded() if source else b"")
    return str(path)


def lay_out(folder: Path, survey: Survey) -> None:
    """A hook's number is its subject's index, and a binding's is its statement's."""
    versions = survey.versions
    paths = {*versions.changed(), *survey.outlines, *(set(versions.before) - set(versions.after))}
    paths |= {versions.notebook} if versions.notebook else set()
    files = {
        path: _file(folder / str(index), path, survey)
        for index, path in enumerate(sorted(paths))
        if path == versions.notebook
        or (path.suffix != ".ipynb" and not survey.is_the_command(path))
    }
    hooks, bindings = {}, {}
    for number, subject in enumerate(survey.subjects):
        if subject.function and not subject.obstacle and (file := files.get(subject.file.path)):
            file["hooks"].append(number)
            hooks[number] = {"file": file["after"], **_hook(subject, subject.function)}
    in_order = [s for o in survey.outlines.values() for scope in o.scopes for s in scope.statements]
    for statement in (each for each in in_order if each in survey.statements):
        if file := files.get(statement.scope.file.path):
            number = survey.statements.index(statement)
            file["bindings"].append(number)
            bindings[number] = {"file": file["after"], **_binding(statement)}
    plan = {
        "by_hand": versions.by_hand,
        "files": {os.path.realpath(path): file for path, file in files.items()},
        "hooks": hooks,
        "bindings": bindings,
    }
    (folder / "plan.json").write_text(json.dumps(plan), "utf-8")


def _file(folder: Path, path: Path, survey: Survey) -> dict[str, Any]:
    """AutoGraph reads a function's source from its file, so each version has one."""
    versions, file = survey.versions, dict[str, Any](hooks=[], bindings=[])
    for side, sources in (("before", versions.before), ("after", versions.after)):
        file[side] = _copy(folder / side / path.name, sources.get(path))
    is_on_disk = not versions.by_hand or versions.before[path] is versions.after.get(path)
    is_on_disk &= path not in versions.found and path != versions.notebook
    return {**file, "shown": str(path) if is_on_disk else file["before"]}


def _hook(subject: Subject, function: Function) -> dict[str, Any]:
    parameters = function.new.args.args if isinstance(function.new, Definition) else []
    was_read, is_read = names.reads(function.old), names.reads(function.new)
    # A scratch variable cuts the gradient by accident, which matters only where one is taken.
    is_scratch_gone = ".Variable" in was_read - is_read
    return {
        "name": function.name,
        "class": function.scope.class_name,
        "old": position(function.old),
        "new": position(function.new),
        "shared_decorators": _shared_decorators(function),
        "is_method": function.scope.kind == "class" and [p.arg for p in parameters[:1]] == ["self"],
        "is_changed": function.is_changed,
        "is_reported": subject.role != "context",
        "is_new_graph": subject.is_new_graph,
        "as_graph": subject.as_graph,
        "is_escaped": function.fact.is_escaped and not function.fact.is_traced,
        "autograph": function.fact.autograph,
        "gradients": function.fact.gradients and not is_scratch_gone,
        "adds_losses": ".add_loss" in was_read | is_read,
    }


def _shared_decorators(function: Function) -> int:
    """The hook goes beneath these. A custom gradient is part of what a function computes."""
    old, new = (getattr(side, "decorator_list", []) for side in (function.old, function.new))
    for index, (ours, theirs) in enumerate(zip(old, new, strict=False)):
        if meaning(ours) != meaning(theirs) or "custom_gradient" in ast.unparse(ours):
            return index
    return min(len(old), len(new))


def _binding(statement: Statement) -> dict[str, Any]:
    """A class attribute is bound once its class exists."""
    scope, pair = statement.scope, statement.pair
    is_member = scope.kind == "class"
    anchor: ast.AST | None = scope.old if is_member else pair.anchor
    return {
        "scope": scope.kind,
        "class": scope.class_name,
        "anchor": position(anchor) if anchor else (),
        "follows": is_member or pair.follows,
        "new": position(pair.new) if pair.new else None,
        "names": names.bound(statement.node),
        "attributes": names.attributes_set(statement.node),
    }
