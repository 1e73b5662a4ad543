"""Present a notebook's code cells as one module, and put changed cells back in place."""

import json
import re
from collections.abc import Iterator

from graphsafe.inputs.cells import Cell
from graphsafe.inputs.magics import Masks
from graphsafe.model import UnusableFile

CELL_MARK = re.compile(r"^# <graphsafe cell (\d+)>\n", re.M)
_SPACE = re.compile(r"\s*")
_JSON_CHARACTER = r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\?."


class Notebook:
    """A notebook's JSON text, with magics masked in `module_text`."""

    def __init__(self, document: str) -> None:
        if not document.strip():
            raise UnusableFile("not a valid notebook: the file is empty")
        if document.startswith("version http"):
            raise UnusableFile("a Git LFS pointer, not the notebook itself; run `git lfs pull`")
        self._document = document
        try:
            self._spans = dict(self._code_spans())
            codes = {n: "".join(json.loads(document[a:b])) for n, (a, b) in self._spans.items()}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise UnusableFile(f"not a valid notebook: {cause}") from error
        masks = Masks()
        self.cells = {n: Cell(re.sub(r"\r\n?", "\n", code), n, masks) for n, code in codes.items()}
        self.module_text = "".join(
            f"# <graphsafe cell {number}>\n{cell.text}\n" for number, cell in self.cells.items()
        )

    def _code_spans(self) -> Iterator[tuple[int, tuple[int, int]]]:
        """The number of each code cell, and where the JSON holds its source."""
        document, content = self._document, json.loads(self._document)
        metadata = content.get("metadata") or {}
        kernel, info = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
        if "python" not in (kernel.get("language") or info.get("name") or "python").lower():
            return
        sheets, key = [_children(document, _skip_space(document, 0))], "source"
        if "worksheets" in content:  # format 3
            spans = _children(document, sheets[0]["worksheets"][0]).values()
            sheets, key = [_children(document, start) for start, _ in spans], "input"
        cells = (
            cell for sheet in sheets for cell in _children(document, sheet["cells"][0]).values()
        )
        kinds = (
            cell["cell_type"]
            for sheet in content.get("worksheets", [content])
            for cell in sheet["cells"]
        )
        for number, ((start, _), kind) in enumerate(zip(cells, kinds, strict=True), 1):
            if kind == "code":
                yield number, _children(document, start)[key]

    def codes_for(self, module_text: str) -> dict[int, str]:
        """Each cell as its owner would write it, by its number."""
        parts = CELL_MARK.split(module_text)[1:]
        return {
            int(number): self.cells[int(number)].code_for(text.removesuffix("\n"))
            for number, text in zip(parts[::2], parts[1::2], strict=True)
        }

    def offset_of(self, number: int, line: int, column: int) -> int:
        """Where the JSON spells a character of a cell. Lines and columns count from 1."""
        first, last = self._spans[number]
        is_list = self._document[first] == "["
        spans = _children(self._document, first).values() if is_list else ()
        at, offset = (1, 1), first
        for start, end in spans or [(first, last)]:
            for found in re.compile(_JSON_CHARACTER).finditer(self._document, start + 1, end - 1):
                if at >= (line, column):
                    return found.start()
                is_newline = found[0].lower() in ("\\n", "\\u000a")
                at, offset = (at[0] + 1, 1) if is_newline else (at[0], at[1] + 1), found.end()
        return offset

    def with_module_text(self, text: str) -> str:
        """Return the JSON with only the sources of the changed cells replaced."""
        document = self._document
        for number, code in reversed(self.codes_for(text).items()):
            if code != self.cells[number].code:
                start, end = self._spans[number]
                document = (
                    document[:start] + self._spell(code, document[start:end]) + document[end:]
                )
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
