"""Present a notebook's code cells as one module, and put changed cells back in place."""

import ast
import json
import re
import warnings
from dataclasses import dataclass

from graphsafe.model import UnusableFile

CELL_MARK = re.compile(r"^# <graphsafe cell (\d+)>\n", re.M)
_MASK = re.compile(r"^[ \t]*(?:pass|\w+ = __magic__|)  # <graphsafe magic (\d+)>$", re.M)
_MAGIC = re.compile(r"(\s*)(?:(\w+)\s*=\s*[%!]|[%!?]|[\w.]+\?\??\s*$)")
_BARE_MAGIC = re.compile(r"(\s*)()(?:pip|conda|ls|cd|pwd|cat|mkdir|rm|cp|mv) +[^\s=(]")
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun", "%%debug")
_SPACE = re.compile(r"\s*")
_JSON_CHARACTER = r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\?."


@dataclass(frozen=True, slots=True)
class _Cell:
    number: int
    start: int  # of the JSON value of "source"
    end: int
    code: str


class Notebook:
    """A notebook's JSON text, with magics masked in `module_text`."""

    def __init__(self, document: str) -> None:
        self._document = document
        self._hidden: list[str] = []
        try:
            self._cells = self._read_cells()
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise UnusableFile(f"not a valid notebook: {cause}") from error
        self._masked = {cell.number: self._mask(cell.code) for cell in self._cells}
        self.module_text = "".join(
            f"# <graphsafe cell {number}>\n{code}\n" for number, code in self._masked.items()
        )

    def _read_cells(self) -> list[_Cell]:
        content = json.loads(self._document)
        metadata = content.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or "python"
        if not language.lower().startswith("python"):
            return []
        top = _children(self._document, _skip_space(self._document, 0))
        cells = []
        for index, (start, _) in _children(self._document, top["cells"][0]).items():
            cell = content["cells"][index]
            if cell["cell_type"] == "code":
                span = _children(self._document, start)["source"]
                code = "".join(cell["source"]).replace("\r\n", "\n")
                cells.append(_Cell(int(index) + 1, *span, code))
        return cells

    def _hide(self, line: str, stand_in: str) -> str:
        self._hidden.append(line)
        return f"{stand_in}  # <graphsafe magic {len(self._hidden) - 1}>"

    def _mask(self, code: str) -> str:
        lines = code.split("\n")
        first = code.lstrip()
        if first.startswith("%%") and not first.startswith(_PYTHON_CELL_MAGICS):
            return "\n".join(self._hide(line, "") for line in lines)
        if _parses(code):
            return code
        masked: list[str] = []
        continued = False
        for line in lines:
            magic = _MAGIC.match(line) or _BARE_MAGIC.match(line)
            if continued:
                masked.append(self._hide(line, ""))
            elif magic and _starts_statement(masked, magic[1]):
                stand_in = f"{magic[2]} = __magic__" if magic[2] else "pass"
                masked.append(self._hide(line, magic[1] + stand_in))
            else:
                masked.append(line)
            continued = masked[-1] != line and line.endswith("\\")
        return "\n".join(masked)

    def unmask(self, code: str) -> str:
        return _MASK.sub(lambda mask: self._hidden[int(mask[1])], code)

    def offset_of(self, number: int, line: int, column: int) -> int:
        """Where the JSON spells a character of a cell. Lines and columns count from 1."""
        cell = {cell.number: cell for cell in self._cells}[number]
        is_list = self._document[cell.start] == "["
        spans = _children(self._document, cell.start).values() if is_list else ()
        at, offset = (1, 1), cell.start
        for start, end in spans or [(cell.start, cell.end)]:
            for found in re.compile(_JSON_CHARACTER).finditer(self._document, start + 1, end - 1):
                if at >= (line, column):
                    return found.start()
                is_newline = found[0].lower() in ("\\n", "\\u000a")
                at, offset = (at[0] + 1, 1) if is_newline else (at[0], at[1] + 1), found.end()
        return offset

    def with_module_text(self, text: str) -> str:
        """Return the JSON with only the sources of the changed cells replaced."""
        codes, document = cells_of(text), self._document
        for cell in reversed(self._cells):
            if codes[cell.number] != self._masked[cell.number]:
                old = document[cell.start : cell.end]
                new = self._spell(self.unmask(codes[cell.number]), old)
                document = document[: cell.start] + new + document[cell.end :]
        return document

    def _spell(self, code: str, old: str) -> str:
        """Write a cell's source in the JSON layout of `old`, reusing its unchanged lines."""
        ascii_only = self._document.isascii()
        if "\r\n" in "".join(json.loads(old)):
            code = code.replace("\n", "\r\n")
        if old.startswith('"'):
            return json.dumps(code, ensure_ascii=ascii_only)
        spans = list(_children(old, 0).values())
        spelled = {json.loads(old[start:end]): old[start:end] for start, end in spans}
        opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
        separator = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
        lines = re.findall(r"[^\n]*\n|[^\n]+", code)
        items = (spelled.get(line) or json.dumps(line, ensure_ascii=ascii_only) for line in lines)
        return opening + separator.join(items) + closing


def cells_of(module_text: str) -> dict[int, str]:
    """The code of each cell, by its number."""
    parts = CELL_MARK.split(module_text)[1:]
    numbered = zip(parts[::2], parts[1::2], strict=True)
    return {int(number): code.removesuffix("\n") for number, code in numbered}


def _parses(code: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    return True


def _starts_statement(earlier: list[str], indent: str) -> bool:
    """Tell a magic from a `%` or `!=` that continues an expression or lies in a string."""
    code = "\n".join([*earlier, indent + "pass"])
    return _parses(code) or _parses(code + "\nfinally: pass")


def _skip_space(document: str, position: int) -> int:
    space = _SPACE.match(document, position)
    return space.end() if space else position


def _children(document: str, start: int) -> dict[str | int, tuple[int, int]]:
    """Locate the values of the JSON object or array that opens at `start`."""
    decode = json.JSONDecoder().raw_decode
    spans: dict[str | int, tuple[int, int]] = {}
    position = _skip_space(document, start + 1)
    while document[position] not in "]}":
        key: str | int = len(spans)
        if document[start] == "{":
            key, position = decode(document, position)
            position = _skip_space(document, _skip_space(document, position) + 1)
        end = decode(document, position)[1]
        spans[key] = position, end
        position = _skip_space(document, end)
        if document[position] == ",":
            position = _skip_space(document, position + 1)
    return spans
