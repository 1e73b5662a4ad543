"""Changes as a patch that `git apply` takes. It is bytes, in each file's own encoding."""

import re
from difflib import diff_bytes, unified_diff
from os import fsencode

from graphsafe.model import FileChange

_COLOURS = {b"+": b"32", b"-": b"31", b"@": b"36"}


def _name(prefix: str, path: str) -> bytes:
    name = fsencode(prefix + path)
    if re.search(rb'["\\\x00-\x1f]', name):
        return b'"' + re.sub(rb'["\\\x00-\x1f]', lambda found: b"\\%03o" % found[0][0], name) + b'"'
    return name + b"\t" * (b" " in name)


def split_lines(data: bytes) -> list[bytes]:
    """As git does: only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def inert(data: bytes) -> bytes:
    """Without the control characters that would steer a terminal."""
    return re.sub(rb"[\x00-\x08\x0b\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]", b"?", data)


def patch(
    *changes: FileChange, on_terminal: bool = False, colour: bool = False, context: int = 3
) -> bytes:
    written = []
    for change in changes:
        names = _name("a/", change.path), _name("b/", change.path)
        old, new = split_lines(change.before), split_lines(change.after)
        for index, line in enumerate(diff_bytes(unified_diff, old, new, *names, n=context)):
            if not line.endswith(b"\n"):
                line += b"\n\\ No newline at end of file\n"
            line = inert(line) if on_terminal else line
            if colour and (code := b"1" if index < 2 else _COLOURS.get(line[:1])):
                line = b"\033[%sm%s\033[0m\n" % (code, line.rstrip(b"\r\n"))
            written.append(line)
    return b"".join(written)
