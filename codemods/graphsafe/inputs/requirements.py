"""The requirements that a project declares, in whichever file and dialect."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from graphsafe.inputs.parsing import parse
from graphsafe.model import UnusableFile

_FILES = (
    "*requirements*.txt", "*requirements*.in", "requirements/*.txt", "requirements/*.in",
    "constraints*.txt", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "poetry.lock",
    "uv.lock", "environment*.y*ml", "*.dist-info/METADATA", "*.egg-info/requires.txt",
)  # fmt: skip
_LOCKED = re.compile(r'^name = "(.+)"\r?\nversion = "(.+)"', re.M)
_AROUND = re.compile(r"(?:^|\s)#.*|\s--.*|\\$|^\s*(?:Requires-Dist:|-\s+(?:[\w/-]+::)?)")
_CONDA = re.compile(r"([\w.-]+)\s*(?:=|\s)\s*(\d+(?:\.\d+)*)(?:\.?\*)?(?:[= ]\S+)?")
_SETTING = re.compile(r"^\w+\s*=(?!=)")


def declares_requirements(name: PurePath) -> bool:
    """`name` is relative to the project's root."""
    return any(name.match(each) and len(name.parts) == each.count("/") + 1 for each in _FILES)


def requirement_files(root: Path) -> dict[str, bytes]:
    files = {}
    for path in (path for pattern in _FILES for path in root.glob(pattern)):
        with suppress(OSError):
            files[path.relative_to(root).as_posix()] = path.read_bytes()
    return files


def requirements_in(name: str, data: bytes) -> Iterator[str]:
    """Each string that may be a requirement, spelled as pip would have it."""
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    if name.endswith(".lock"):
        yield from (f"{package}=={version}" for package, version in _LOCKED.findall(text))
    elif name in ("pyproject.toml", "Pipfile"):
        yield from _in_toml(text)
    elif name == "setup.py":
        with suppress(UnusableFile):
            for node in ast.walk(parse(text)):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield from _in_lines(node.value)
    elif name == "setup.cfg":
        yield from _in_lines("\n".join(_SETTING.sub("", line) for line in text.splitlines()))
    else:
        yield from _in_lines(text.partition("\n\n")[0] if name.endswith("METADATA") else text)


def _in_lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        line = _AROUND.sub("", line).strip()
        line = line[1:-1] if re.fullmatch(r"'.*'|\".*\"", line) else line
        conda = _CONDA.fullmatch(line)
        yield f"{conda[1]}=={conda[2]}.*" if conda else re.sub(r"(==[\w.]+)=\S+$", r"\1", line)


def _in_toml(text: str) -> Iterator[str]:
    import tomllib

    with suppress(tomllib.TOMLDecodeError):
        yield from _in_table(tomllib.loads(text), False)


def _in_table(table: dict[str, Any], is_inside: bool) -> Iterator[str]:
    """Every tool keeps them under a key that says so: as a list, or as a table by name."""
    for key, value in table.items():
        holds_them = is_inside or "dependenc" in key or key in ("packages", "dev-packages")
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and is_inside and isinstance(item.get("version"), str):
                yield from _by_name(key, item["version"], len(item) > 1 and item is not value)
            elif isinstance(item, dict):
                yield from _in_table(item, holds_them)
            elif isinstance(item, str) and holds_them:
                yield from _by_name(key, item, False) if item is value else [item]


def _by_name(package: str, constraint: str, is_conditional: bool) -> Iterator[str]:
    """Poetry's and Pipenv's spelling. Alternatives come out as requirements with a marker."""
    options = re.split(r"\|+", constraint)
    marker = "; extra == 'either'" if is_conditional or len(options) > 1 else ""
    for option in options:
        bounds = re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", option)
        yield package + ",".join(_as_specifier(*bound) for bound in bounds) + marker


def _as_specifier(operator: str, version: str) -> str:
    if operator in ("^", "~"):
        fixed = version.split(".")[: 1 if operator == "^" else 2]
        return f">={version},=={'.'.join(fixed)}.*"
    return f"{'==' if operator in ('', '=') else operator}{version}"
