"""What str methods and os.path functions return."""

from __future__ import annotations

TEXT_METHODS = frozenset({
    "lower", "upper", "strip", "lstrip", "rstrip", "replace", "removeprefix", "removesuffix",
    "title", "capitalize", "casefold", "swapcase", "zfill", "ljust", "rjust", "center",
    "translate", "format", "join", "expandtabs",
})  # fmt: skip
TEST_METHODS = frozenset({
    "startswith", "endswith", "isdigit", "isalpha", "isalnum", "isspace", "islower", "isupper",
    "isnumeric", "isdecimal",
})  # fmt: skip
COUNT_METHODS = frozenset({"find", "rfind", "index", "rindex", "count"})
SPLIT_METHODS = frozenset({"split", "rsplit", "splitlines", "partition", "rpartition"})
STRING_METHODS = TEXT_METHODS | TEST_METHODS | COUNT_METHODS | SPLIT_METHODS | {"decode", "encode"}

PATH_FUNCTIONS = frozenset({"os.path.join", "os.path.basename", "os.path.dirname"})
PATH_PAIRS = frozenset({"os.path.splitext", "os.path.split"})
