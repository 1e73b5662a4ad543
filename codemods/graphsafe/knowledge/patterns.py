"""Which of Python's regular expressions mean the same to RE2, the engine of tf.strings."""

from __future__ import annotations

import re
import warnings

# Look-around, back-references, possessive and open repeats, and what RE2 spells or reads otherwise.
_NOT_SHARED = re.compile(r"\(\?(?!:)|\\[0-9ZuUN]|[*+?}]\+|\{,|\[:|\\[^\x00-\x7f]")
_UNICODE_CLASSES = re.compile(r"\\[wWdDsSbB]")


def can_substitute(pattern: object, replacement: object) -> bool:
    """The engines place empty matches differently, so the pattern must have none."""
    if not (isinstance(pattern, str) and isinstance(replacement, str)):
        return False
    try:
        with warnings.catch_warnings(action="error"):
            compiled = re.compile(pattern)
    except (re.error, Warning):
        return False
    is_plain = "\\" not in re.sub(r"\\[1-9](?!\d)", "", replacement)
    return is_plain and not _NOT_SHARED.search(pattern) and not compiled.search("")


def difference(pattern: str) -> str:
    """The texts on which the two may still disagree."""
    if _UNICODE_CLASSES.search(pattern):
        return "non-ASCII characters"
    return "a final newline" if re.search(r"(?<!\\)\$", pattern) else ""
