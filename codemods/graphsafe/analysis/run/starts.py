"""Tell which files to start from. Any other is read only when an import reaches it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import UNKNOWN, Class, External, Imported, ModuleValue
from graphsafe.analysis.domain.world import World
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.scopes import module_frame, resolve
from graphsafe.knowledge import tracers

_IMPORTS_TENSORFLOW = re.compile(r"\n(import .*|from )tensorflow\b")
_FRAMEWORK_IMPORTS = (
    *(f"{verb} tensorflow{end}" for verb in ("import", "from") for end in ". \n"),
    "import keras", "from keras", "tf_keras", "graphsafe:",
)  # fmt: skip
_INNER_CLASS = re.compile(r"\n[ \t]+class \w+[(:\[]")
_COMMENT = re.compile(r"\n[ \t]*#.*")
_DOCSTRING = re.compile(r'"""[^"]*(?:"(?!"")[^"]*)*"""')
_IMPORT = re.compile(r"^[ \t]*(?:from|import) ([^(\n]*(?:\([^)]*)?)", re.M)
_COMMON_NAMES = {"call", "__call__", "main", "__init__"}
_SETTER_WORDS = {name.rpartition(".")[2] for name in tracers.POLICY_SETTERS}


def may_start_traces(module: Module) -> bool:
    """A PyTorch file often names TensorFlow only to read its checkpoints, and others only in prose."""
    text = module.source.text
    is_torchs = "\nimport torch" in text and not _IMPORTS_TENSORFLOW.search(text)
    words = tracers.TRACING_WORDS if is_torchs else tracers.FRAMEWORK_WORDS
    if not any(map(module.mentions, words)):
        return False
    code = text if _imports_a_framework(module) else _DOCSTRING.sub("", _COMMENT.sub("", text))
    return any(word in code for word in words)


def has_stand_in(top: Frame) -> bool:
    """Is its `tf` the project's own imitation, as in a port of it to JAX or NumPy?

    That is a module which defines `convert_to_tensor` itself, with no import of TensorFlow.
    """
    world = top.world
    tf = resolve(top.env.get("tf", UNKNOWN), world)
    if not isinstance(tf, ModuleValue) or _imports_a_framework(top.module):
        return False
    stars = (resolve(star, world) for star in module_frame(world, tf.module).stars)
    for source in (tf, *stars):
        if not isinstance(source, ModuleValue):
            break
        if _imports_a_framework(source.module):
            break
        if maker := module_frame(world, source.module).env.get("convert_to_tensor"):
            return not isinstance(maker, (Imported, External))
    return False


def _imports_a_framework(module: Module) -> bool:
    return any(map(module.mentions, _FRAMEWORK_IMPORTS))


def _has_word(module: Module, word: str, unless_after: tuple[str, ...] = ()) -> bool:
    """The word leads the pattern, since only then is the search fast."""
    if not module.mentions(word):
        return False
    word = re.escape(word)
    guards = "".join(f"(?<!{before}{word})" for before in (r"\w", *unless_after))
    return bool(re.search(rf"{word}\b{guards}", module.source.text))


def may_set_policy(module: Module) -> bool:
    return any(map(module.mentions, _SETTER_WORDS))


def callers(world: World, left: Iterable[Module]) -> list[Module]:
    """Those of these files that may call a function which a fix may touch."""
    frames = [event.frame for event in world.events]
    frames += [f for f in world.contexts.frames.values() if f.mode.traced and f.origins]
    homes: dict[str, set[Module]] = {}
    for frame in frames:
        if isinstance(frame.node, ast.FunctionDef) and frame.node.name not in _COMMON_NAMES:
            homes.setdefault(frame.node.name, set()).add(frame.module)
    return [
        module
        for module in (left if homes else ())
        if any(_may_call(world, module, name, each) for name, each in homes.items())
    ]


def _may_call(world: World, module: Module, name: str, homes: Collection[Module]) -> bool:
    """Not a port that imports none of its homes, nor `self.name` in classes that inherit from none."""
    if not _has_word(module, name):
        return False
    if (top := world.contexts.module_frames.get(module)) and has_stand_in(top):
        imports = world.contexts.imports.get(module, ())
        return any(world.project.find(module, *each) in homes for each in imports if any(each))
    has_other_use = _has_word(module, name, (r"\bself\.", r"\bdef "))
    if has_other_use or module in homes or _INNER_CLASS.search(module.source.text):
        return True
    classes = (each for each in module_frame(world, module).env.values() if type(each) is Class)
    return any(base.frame.module in homes for cls in classes for base in cls.ancestors)


def deployers(world: World, left: Iterable[Module]) -> list[Module]:
    """Those that may export or compile faulty code, though they name no framework."""
    faulty = {event.frame.module for event in world.events}
    stems = set(map(_stem, faulty))
    return [
        module
        for module in (left if stems else ())
        if any(map(module.mentions, tracers.TARGET_WORDS))
        if any(_has_word(module, stem) for stem in stems)
    ]


def scripts(world: World, left: Iterable[Module]) -> list[Module]:
    """Those of `left` that may hold the loop around a step, though they name no framework."""
    found = [m for m in left if not (m.is_test or m.mentions("\nimport torch"))]
    steps = (frame for name in ("gradient", "predict") for frame in world.contexts.calling[name])
    leading = {frame.module for frame in steps if not (frame.mode.traced or frame.module.is_test)}
    modules = world.project.modules.values() if found and leading else ()
    imported = {module: _imported_words(module) for module in modules}
    new = leading
    while stems := set(map(_stem, new)):
        new = {m for m, words in imported.items() if not words.isdisjoint(stems)} - leading
        leading |= new
    used = set().union(*(words for m, words in imported.items() if not m.is_test))
    return [
        module
        for module in found
        if module in leading and (_stem(module) not in used or module.mentions("__main__"))
    ]


def _imported_words(module: Module) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_IMPORT.findall(module.source.text))))


def _stem(module: Module) -> str:
    return (module.folder if module.is_package else module.path).stem
