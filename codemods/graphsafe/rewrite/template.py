"""Build expressions from templates, with just the parentheses that they need."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import lru_cache

from graphsafe.rewrite.code import LOOSE, Code, needed

_SLOT = re.compile(r"\$(\w+)")
_ARGUMENT_LISTS = ("options", "rest")  # slots that take any number of arguments
_TOKEN = re.compile(r'\$(\w+)|(?<![\w.])(tf)(?=\.)|"([^"\n]*)"')


@lru_cache(maxsize=1024)
def _slots(template: str) -> list[int]:
    """The binding that each slot needs, in order."""
    count = iter(range(len(template)))
    numbered = _SLOT.sub(
        lambda s: "**" * (s[1] in _ARGUMENT_LISTS) + f"slot_{next(count)}", template
    )
    wanted = {
        int(child.id[5:]): needed(parent, child)
        for parent in ast.walk(ast.parse(numbered))
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Name) and child.id.startswith("slot_")
    }
    return [wanted.get(index, LOOSE) for index in range(len(_SLOT.findall(template)))]


def fill(template: str, parts: Mapping[str, str], tf: str = "tf", quote: str = '"') -> str:
    """Put `parts` in the `$name` slots. An empty part takes the comma before it along."""
    for name, text in parts.items():
        if not text:
            template = re.sub(rf", \${name}\b", "", template)
    wanted = iter(_slots(template))

    def replace(token: re.Match[str]) -> str:
        if token[1]:
            return Code(parts[token[1]]).within(next(wanted) * (token[1] not in _ARGUMENT_LISTS))
        return tf if token[2] else f"{quote}{token[3]}{quote}"

    return _TOKEN.sub(replace, template)


def string_literal(value: str, quote: str) -> str:
    """Spell a string in ASCII, so that it suits any file's encoding."""
    is_plain = value.isascii() and value.isprintable() and quote not in value
    if is_plain and not value.endswith("\\"):
        return f"{'r' if chr(92) in value else ''}{quote}{value}{quote}"
    return quote + value.encode("unicode_escape").decode().replace(quote, "\\" + quote) + quote
