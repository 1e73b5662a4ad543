"""Settings, and the `[tool.graphsafe]` table that holds them."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphsafe.model import GraphsafeError, display_path

_LISTS = ("select", "ignore", "exclude", "entry-points")
_KEYS = (*_LISTS, "per-file-ignores", "keras", "gpu", "line-length")
_ROOT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a run behaves. docs/settings.md describes each field."""

    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    entry_points: tuple[str, ...] = ()
    keras: int | None = None
    gpu: bool = False
    line_length: int = 88
    baseline: Path | None = None
    root: Path | None = None  # what the patterns are relative to


def nearest(word: str, names: Collection[str]) -> str:
    """Suggest the name that was probably meant."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(names), n=1, cutoff=0.5)
    return f"did you mean '{close[0]}'?" if close else "choose from " + ", ".join(sorted(names))


def checkout_of(folder: Path) -> Path | None:
    """The top of the git checkout that holds a folder."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def is_project_root(folder: Path) -> bool:
    has_mark = any(os.path.isfile(folder / mark) for mark in _ROOT_MARKS)
    is_marked = has_mark or any(folder.glob("*.dist-info"))
    return is_marked and not os.path.isfile(folder / "__init__.py")


def project_root(path: Path) -> Path:
    """Find the folder whose files are analysed together with `path`."""
    folder = path if path.is_dir() else path.parent
    folders = [folder, *folder.parents]
    if checkout := checkout_of(folder):
        folders = folders[: folders.index(checkout) + 1]
    for above in folders:
        if is_project_root(above):
            return above
    if checkout:
        return checkout
    here = Path.cwd()
    root = here if here in folders and here not in (Path.home(), Path(here.anchor)) else folder
    while (root / "__init__.py").is_file() and root != root.parent and root != here:
        root = root.parent
    return root


def load_settings(path: Path | str = ".") -> Settings:
    """Read the nearest pyproject.toml at or above `path`."""
    start = Path(path).absolute()
    fallback = Settings()
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if file.is_file():
            tools = _read_tools(file)
            if "graphsafe" in tools:
                return _settings(tools, file)
            if fallback == Settings():
                fallback = _settings(tools, file)
        if (folder / ".git").exists():
            break
    return fallback


def _read_tools(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise GraphsafeError(f"{display_path(file)}: {error}") from error
    return tools if isinstance(tools, dict) else {}


def _settings(tools: dict[str, Any], file: Path) -> Settings:
    def refuse(problem: str) -> GraphsafeError:
        return GraphsafeError(f"{display_path(file)}: [tool.graphsafe] {problem}")

    def strings(key: str, value: object) -> tuple[str, ...]:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise refuse(f"'{key}' must be a list of strings")
        return tuple(value)

    table = tools.get("graphsafe", {})
    if not isinstance(table, dict):
        raise refuse("must be a table")
    for key in table:
        if key == "baseline":
            raise refuse("has no setting 'baseline'; pass --baseline FILE")
        if key not in _KEYS:
            raise refuse(f"has no setting '{key}'; {nearest(key, _KEYS)}")
    if table.get("keras") not in (None, 2, 3):
        raise refuse("'keras' must be 2 or 3")
    if not isinstance(table.get("gpu", False), bool):
        raise refuse("'gpu' must be true or false")
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise refuse("'per-file-ignores' must be a table of patterns")
    length = table.get("line-length", _formatter_line_length(tools))
    if type(length) is not int or length < 20:
        raise refuse("'line-length' must be a whole number, 20 or more")
    select, ignore, exclude, entry_points = (strings(key, table.get(key, [])) for key in _LISTS)
    return Settings(
        select=select,
        ignore=ignore,
        exclude=exclude,
        entry_points=entry_points,
        per_file_ignores={key: strings(key, rules) for key, rules in per_file.items()},
        keras=table.get("keras"),
        gpu=table.get("gpu", False),
        line_length=length,
        root=file.parent,
    )


def _formatter_line_length(tools: dict[str, Any]) -> int:
    for formatter in ("ruff", "black"):
        table = tools.get(formatter)
        length = table.get("line-length") if isinstance(table, dict) else None
        if type(length) is int and length >= 20:
            return length
    return Settings.line_length
