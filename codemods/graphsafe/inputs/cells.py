"""Read one cell as IPython would run it, and put its changed code back as it was written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from graphsafe.inputs.magics import Masks
from graphsafe.inputs.parsing import problem_in

# Colab allows comments, such as a form's title, above a cell magic.
_CELL_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*)([ \t]*%%(?!\w+\?)(\S+)(.*))(\n|$)")
_SCRIPT_CELL = re.compile(r"^(# ?%%.*\n)", re.M)
_SCRIPT_MAGIC = re.compile(r"^[ \t]*(?:[\w, ]+= *)?(?:%%?[a-z]|!)", re.M)
_PROMPTS = (re.compile(r"[ \t]*(?:>>>|\.\.\.)(?: |$)"), re.compile(r" ?In \[\d+\]: |\s*\.{3,}: ?"))
_INDENT = re.compile(r"^[ \t]*(?=\S)", re.M)
_RUN_IN_PLACE = ("time", "capture", "prun", "debug")


@dataclass(frozen=True, slots=True)
class Namespace:
    """Where the names live that a cell binds."""

    name: str
    sees_notebook: bool = False
    module: str = ""  # under which the notebook can import it


SHARED = Namespace("", sees_notebook=True)


class Cell:
    """`text` is Python, with one line for each line of `code`."""

    def __init__(self, code: str, number: int, masks: Masks) -> None:
        self.code, self.number, self._masks = code, number, masks
        self.namespace = SHARED
        self.problem = ""
        self._margins: list[str] = []
        self.text = self._read()

    def _read(self) -> str:
        head, body, must_be_python = "", self.code, True
        while self.namespace.sees_notebook and (magic := _CELL_MAGIC.match(body)):
            namespace = _namespace(magic[3], magic[4].split(), self.number)
            if namespace is None:
                return self._masks.hidden(self.code)
            head += magic[1] + self._masks.hidden(magic[2]) + magic[5]
            body, must_be_python = body[magic.end() :], "{" not in magic[4]
            self.namespace = self.namespace if namespace is SHARED else namespace
        problems = []
        for margins, text in self._readings(body):
            problems.append(problem_in(head + text, self.number))
            if not problems[-1]:
                self._margins = [""] * head.count("\n") + margins if any(margins) else []
                return head + text
        self.problem = problems[-1] if must_be_python else ""
        return self._masks.hidden(self.code)

    def _readings(self, body: str) -> Iterator[tuple[list[str], str]]:
        """What to take from the start of each line, and the Python that is then left."""
        yield [], body
        lines = body.split("\n")
        for margins in _margins(lines) if self.namespace.sees_notebook else ():
            bare = (line[len(margin) :] for line, margin in zip(lines, margins, strict=True))
            yield margins, self._masks.masked("\n".join(bare))

    def code_for(self, text: str) -> str:
        """The cell as its owner would write it, if its Python were `text`."""
        if text == self.text:
            return self.code
        if not self._margins:
            return self._masks.unmasked(text)
        from difflib import SequenceMatcher

        old, new, lines = self.text.split("\n"), text.split("\n"), []
        usual, last = next(filter(None, self._margins)), len(old) - 1
        for tag, i, _, j, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            for step, line in enumerate(new[j:end]):
                margin = self._margins[min(i + step, last)]
                if tag != "equal":
                    margin = (margin or usual) if line or usual.strip() else ""
                lines.append(margin + self._masks.unmasked(line))
        return "\n".join(lines)


def _namespace(magic: str, arguments: list[str], number: int) -> Namespace | None:
    """None for a cell magic whose body is no Python."""
    words = [word.strip("'\"") for word in arguments if not word.startswith("-")]
    if magic in _RUN_IN_PLACE:
        return SHARED
    if magic == "timeit":
        return Namespace(f"cell {number}", sees_notebook=True)
    if re.fullmatch(r"python3?", words[0] if magic == "script" and words else magic):
        return Namespace(f"cell {number}")
    if magic in ("writefile", "file") and words:
        file = PurePosixPath(words[-1])
        if file.suffix == ".py" or (not file.suffix and "{" in file.name):
            return Namespace(str(file), module=".".join([*file.parent.parts, file.stem]))
    return None


def _margins(lines: list[str]) -> Iterator[list[str]]:
    """The prompts or the indentation that IPython strips from a pasted cell."""
    first = next((line for line in lines if line.strip()), "")
    for prompt in _PROMPTS:
        if any(prompt.match(line) and ("In" in line or ">>>" in line) for line in lines):
            yield [found[0] if (found := prompt.match(line)) else "" for line in lines]
    # IPython 9 takes the common indentation, and earlier ones that of the first line.
    indents = min(_INDENT.findall("\n".join(lines)), key=len, default=""), *_INDENT.findall(first)
    for indent in dict.fromkeys(indents):
        yield [indent if line.startswith(indent) else "" for line in lines]


def masked_script(text: str, masks: Masks) -> str:
    """A file of `# %%` cells, which editors run through IPython, may hold magics too."""
    is_in_cells = "%%" in text and _SCRIPT_CELL.search(text) and _SCRIPT_MAGIC.search(text)
    if not is_in_cells or not problem_in(text):
        return text
    return "".join(_masked_part(part, masks) for part in _SCRIPT_CELL.split(text))


def _masked_part(part: str, masks: Masks) -> str:
    magic = _CELL_MAGIC.match(part)
    if magic is None:
        return masks.masked(part)
    end = magic.end(2) if magic[3] in _RUN_IN_PLACE else len(part.rstrip("\n"))
    return magic[1] + masks.hidden(part[magic.start(2) : end]) + masks.masked(part[end:])
