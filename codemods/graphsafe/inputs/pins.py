"""Tell from a project's requirements and imports which Keras it runs on."""

import re
from collections.abc import Iterable
from pathlib import Path

_FILES = (
    "requirements*.txt", "requirements/*.txt", "pyproject.toml", "setup.py", "setup.cfg",
    "Pipfile", "environment*.y*ml", "*.dist-info/METADATA", "*.egg-info/requires.txt",
)  # fmt: skip
_PIN = re.compile(
    r"(?<![\w-])(keras|tensorflow(?:[-_](?:gpu|cpu|macos))?)(?:\[[\w,-]+\])?\s*"
    r"(?:=\s*[\"'])?\(?((?:\s*(?:[<>=~!]=|[<>=^~])?\s*\d[\w.*]*\s*,?)+)",
    re.I,
)
_BOUND = re.compile(r"([<>=~!^]*)\s*(\d+)(?:\.(\d+))?")
_KERAS_2_ONLY = re.compile(
    r"^\s*(?:import|from) +(?:tf_keras|tensorflow_addons|tensorflow\.python\.keras)\b"
    r"|TF_USE_LEGACY_KERAS\W+(?:1|[Tt]rue)",
    re.M,
)
_KERAS_2_PACKAGE = re.compile(r"(?<![\w-])tf[-_]keras(?![\w-])")
_FIRST_KERAS_3 = {"keras": (3, 0), "tensorflow": (2, 16)}


def keras_version(root: Path, texts: Iterable[str]) -> int:
    """Go by version pins, then by imports that exist only beside Keras 2, else assume 3."""
    files = (file for pattern in _FILES for file in sorted(root.glob(pattern)))
    declared = re.sub(r"#.*", "", "".join(_read(file) + "\n" for file in files))
    if _KERAS_2_PACKAGE.search(declared):
        return 2
    for name, bounds in sorted(_PIN.findall(declared), key=lambda pin: pin[0].lower()):
        first = _FIRST_KERAS_3["keras" if name.lower() == "keras" else "tensorflow"]
        if version := _version_from(bounds, first):
            return version
    hints = ("_keras", "KERAS", "_addons", "python.keras")  # quicker to look for than the pattern
    suspects = (text for text in texts if any(hint in text for hint in hints))
    return 2 if any(_KERAS_2_ONLY.search(text) for text in suspects) else 3


def _read(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError:
        return ""
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig", "replace")


def _version_from(bounds: str, first_keras_3: tuple[int, int]) -> int | None:
    for operator, major, minor in _BOUND.findall(bounds):
        version = int(major), int(minor or 0)
        if operator == "<" and version <= first_keras_3:
            return 2
        if operator in ("", "=", "==", "<=", "~", "~=") and version < first_keras_3:
            return 2
        if operator not in ("<", "<=", "!=") and version >= first_keras_3:
            return 3
    return None
