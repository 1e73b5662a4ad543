"""Have the interpreter run the instrumented originals, however it comes to load them."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

from .. import session


def start() -> None:
    session.log("started")
    if session.plan().get("is_whole"):
        _start_whole_run(bool(session.plan().get("is_control")))
    _patch_loaders()
    sys.meta_path.insert(0, _Watcher())
    sys.meta_path.append(_DeletedModules())
    if _is_planned(getattr(sys, "argv", [""])[0]):
        sys.setprofile(_replace_script)


def _start_whole_run(is_control: bool) -> None:
    """No function is hooked, and TensorFlow builds its graphs as it does for the owner."""
    from ..whole import seeding, variables, watching

    def after_tensorflow(tf: Any) -> None:
        seeding.seed_tensorflow(tf)
        variables.track(tf, is_control)

    seeding.seed_python(is_control)
    watching.install()
    _AFTER_IMPORT.update({"tensorflow": after_tensorflow, "numpy.random": seeding.seed_numpy})


def _is_planned(path: str) -> bool:
    return os.path.realpath(path) in session.plan()["files"]


def code_of(path: str) -> CodeType:
    path = os.path.realpath(path)
    if not session.plan().get("is_whole"):
        from .instrument import instrumented

        return instrumented(path)
    session.log("loaded", path=path)
    copy = session.plan()["files"][path]["shown"]
    with open(copy, "rb") as file:
        return compile(file.read(), copy, "exec", dont_inherit=True)


def _patch_loaders() -> None:
    """Nothing here goes through the bytecode cache, in either direction."""
    loader: Any = importlib.machinery.SourceFileLoader
    runner: Any = runpy
    get_code, code_from_file = loader.get_code, runner._get_code_from_file

    def get_planned_code(self: Any, name: str) -> Any:
        return code_of(self.path) if _is_planned(self.path) else get_code(self, name)

    def planned_code_from_file(*arguments: Any) -> Any:
        found, path = code_from_file(*arguments), os.fsdecode(arguments[-1])
        if not _is_planned(path):
            return found
        return (code_of(path), found[1]) if isinstance(found, tuple) else code_of(path)

    loader.get_code, runner._get_code_from_file = get_planned_code, planned_code_from_file


def _replace_script(frame: FrameType, event: str, _: object) -> None:
    """The interpreter compiles a script itself, so take over at the script's first instruction."""
    is_script = frame.f_back is None and frame.f_globals.get("__name__") == "__main__"
    if event == "call" and is_script:
        sys.setprofile(None)
        sys.call_tracing(exec, (code_of(frame.f_code.co_filename), frame.f_globals))
        raise SystemExit


def _after_tensorflow(_: ModuleType) -> None:
    from ..replaying.eager import install

    install()


def _after_pytest(module: Any) -> None:
    """pytest compiles test files itself."""
    exec_module = module.AssertionRewritingHook.exec_module

    def exec_planned(self: Any, test: Any) -> None:
        if _is_planned(test.__spec__.origin):
            exec(code_of(test.__spec__.origin), vars(test))
        else:
            exec_module(self, test)

    module.AssertionRewritingHook.exec_module = exec_planned


_AFTER_IMPORT: dict[str, Any] = {
    "tensorflow": _after_tensorflow,
    "_pytest.assertion.rewrite": _after_pytest,
}


class _Watcher:
    """Act as soon as certain modules have been imported."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name not in _AFTER_IMPORT:
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec and spec.loader:
            exec_module, action = spec.loader.exec_module, _AFTER_IMPORT[name]

            def exec_and_act(module: ModuleType) -> None:
                exec_module(module)
                if module.__name__ == name:
                    action(module)

            spec.loader.exec_module = exec_and_act
        return spec


class _DeletedModules:
    """Find the modules that a revision has and the working tree lacks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        for folder in sys.path if path is None else path:
            stem = os.path.join(os.path.abspath(folder), name.rpartition(".")[2])
            for file in (stem + ".py", os.path.join(stem, "__init__.py")):
                if _is_planned(file):
                    return importlib.util.spec_from_file_location(name, file)
        return None
