"""Remember known findings, so that only new ones fail a run."""

import json
from collections import Counter
from collections.abc import Iterable
from os.path import relpath
from pathlib import Path

from graphsafe.inputs.writing import replace_file
from graphsafe.model import Finding, GraphsafeError, UnusableFile, display_path

FORMAT_VERSION = 1
_FIELDS = ("path", "function", "rule", "code")
_Key = tuple[str, ...]


def _key(finding: Finding, file: Path) -> _Key:
    """No line number takes part, so an entry survives moved and re-indented code."""
    path = Path(relpath(finding.path, file.absolute().parent)).as_posix()
    return path, finding.function, finding.rule, " ".join(finding.source.split())


class Baseline:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._left = _read(file)

    def absorbs(self, finding: Finding) -> bool:
        """Use up one entry that matches the finding, if one is left."""
        key = _key(finding, self._file)
        self._left[key] -= 1
        return self._left[key] >= 0


def _read(file: Path) -> Counter[_Key]:
    name = display_path(file)
    try:
        content = json.loads(file.read_text("utf-8-sig"))
        if content["version"] != FORMAT_VERSION:
            raise GraphsafeError(
                f"{name}: baseline format {content['version']} is not one that this "
                f"graphsafe reads ({FORMAT_VERSION}); upgrade graphsafe"
            )
        return Counter(tuple(entry[field] for field in _FIELDS) for entry in content["findings"])
    except FileNotFoundError as error:
        raise GraphsafeError(
            f"{name}: no such baseline; create it with --write-baseline"
        ) from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GraphsafeError(f"{name}: not a graphsafe baseline ({error})") from error


def write_baseline(file: Path, findings: Iterable[Finding], checked: Iterable[Path]) -> None:
    """Record the findings, and keep the entries of files outside the `checked` paths."""
    folder = file.absolute().parent
    tops = [path.resolve() for path in checked]
    old = _read(file).elements() if file.exists() else ()
    kept = [key for key in old if not any(map((folder / key[0]).resolve().is_relative_to, tops))]
    keys = sorted([*kept, *(_key(finding, file) for finding in findings)])
    entries = [dict(zip(_FIELDS, key, strict=True)) for key in keys]
    content = {"version": FORMAT_VERSION, "findings": entries}
    try:
        replace_file(file, (json.dumps(content, indent=2) + "\n").encode())
    except UnusableFile as error:
        raise GraphsafeError(f"{display_path(file)}: {error}") from error
