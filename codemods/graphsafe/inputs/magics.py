"""Turn IPython's special lines into Python, line for line, in a way that can be undone.

IPython's own transformer joins and drops lines, so its output could not be written back.
"""

import re
from collections.abc import Iterator

from graphsafe.inputs.parsing import problem_in

MARKED = re.compile(r"^(.*)  # <graphsafe magic (\d+)>$", re.M)
# Those that IPython, or a common extension, runs without their `%`.
AUTOMAGICS = frozenset(re.findall(r"\w+", """
    alias alias_magic autoawait autocall autoindent automagic autoreload bookmark cat cd clear
    code_wrap colors conda config cp cpaste debug dhist dirs doctest_mode ed edit env gui hist
    history killbgscripts ldir less lf lk ll load load_ext loadpy logoff logon logstart logstate
    logstop ls lsmagic lx macro magic mamba man matplotlib micromamba mkdir more mv notebook page
    paste pastebin pdb pdef pdoc pfile pinfo pinfo2 pip popd pprint precision prun psearch psource
    pushd pwd pycat pylab quickref recall rehashx reload_ext rep rerun reset reset_selective rm
    rmdir run save sc set_env store sx system tb tensorboard tensorflow_version time timeit unalias
    unload_ext uv who who_ls whos xdel xmode
"""))  # fmt: skip
_BARE = re.compile(r"(\w+) +(?![-/]=)[\w.~/$\"'{*-]")
_HELP = re.compile(r"[\w*.\[\]-]+\?\??\s*")
_TIMED = re.compile(r"%?(?:time|timeit|prun) +(?:(?:-[nrpvlsTD] *\S+|-[tcqo]+|--[\w-]+) +)*")
_TOKEN = re.compile(
    r"""(?s)\"\"\"(?:\\.|.)*?\"\"\"|\'\'\'(?:\\.|.)*?\'\'\'|"(?:\\.|[^"\n])*+"|'(?:\\.|[^'\n])*+'"""
    r"|#[^\n]*|\\\n|[-+*/%&|^@<>=!:]=|(?P<assigns>=[ \t]*(?=!|%\w))|[()\[\]{}\n]"
)
_LINES = re.compile(r"(?:.*\\\n)*.*")  # one, and those that continue it


class Masks:
    """Each masked line ends in a comment that says which mask it has, so it may move."""

    def __init__(self) -> None:
        self._masks: list[tuple[str, str]] = []

    def hidden(self, text: str) -> str:
        """Lines that are no Python, as comments."""
        return "\n".join(self._masked("", line, "") for line in text.split("\n"))

    def masked(self, code: str) -> str:
        pieces, end = [], 0
        for start, magic in _magics(code):
            before = code[code.rfind("\n", 0, start) + 1 : start]
            pieces += [code[end:start], self._stand_in(magic, is_value=bool(before.strip()))]
            end = start + len(magic)
        return "".join(pieces) + code[end:]

    def unmasked(self, text: str) -> str:
        def restored(found: re.Match[str]) -> str:
            line, (stand_in, original) = found[1], self._masks[int(found[2])]
            start = line.find(stand_in) if stand_in else len(line) - len(line.lstrip())
            return line[:start] + original + line[start + len(stand_in) :] if start >= 0 else line

        return MARKED.sub(restored, text) if self._masks else text

    def _masked(self, stand_in: str, original: str, kept: str) -> str:
        self._masks.append((stand_in, original))
        return f"{stand_in}{kept}  # <graphsafe magic {len(self._masks) - 1}>"

    def _stand_in(self, magic: str, is_value: bool) -> str:
        first, _, continued = magic.partition("\n")
        if not continued and (timed := _TIMED.match(magic)):
            # A line magic takes one line, and no fix splits a line that two statements share.
            code = magic[timed.end() :]
            if is_value and timed[0].split() == ["%time"] and not problem_in(f"_ = {code}"):
                return self._masked("__timed__ = ", timed[0], code)
            for stand_in in () if is_value else ("pass; ", ""):
                if code.strip() and not problem_in(stand_in + code):
                    return self._masked(stand_in, timed[0], code)
        line = self._masked("__magic__" if is_value else "pass", first, "")
        return f"{line}\n{self.hidden(continued)}" if "\n" in magic else line


def _magics(code: str) -> Iterator[tuple[int, str]]:
    """Where each starts, and its text. One begins a statement, or follows its `=`."""
    position = 0
    while position < len(code):
        lines = _lines_at(code, position)
        start = position + len(lines) - len(lines.lstrip(" \t\f"))
        if not _is_magic(lines.lstrip(" \t\f")):
            start, is_magic = _end_of_python(code, start)
            if not is_magic:
                position = start
                continue
        magic = _lines_at(code, start)
        yield start, magic
        position = start + len(magic) + 1


def _lines_at(code: str, position: int) -> str:
    found = _LINES.match(code, position)
    return found[0] if found else ""


def _is_magic(line: str) -> bool:
    if line.startswith(tuple("!?%,;/")) or _HELP.fullmatch(line):
        return True
    bare = _BARE.match(line)
    return bare is not None and bare[1] in AUTOMAGICS and bool(problem_in(line))


def _end_of_python(code: str, start: int) -> tuple[int, bool]:
    """Where the next statement starts, or a magic whose result this one assigns."""
    depth = 0
    for token in _TOKEN.finditer(code, start):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth = max(depth - 1, 0)
        elif not depth and (token[0] == "\n" or token["assigns"]):
            return token.end(), token[0] != "\n"
    return len(code), False
