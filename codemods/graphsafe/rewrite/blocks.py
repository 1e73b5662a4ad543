"""Blocks of statements as libcst trees: moved to another level, or put under a header.

Shifting lines would also shift the inside of multi-line strings.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import libcst

MAX_BRACKETS = 500  # libcst's parser overflows its stack on very long chains of calls


class TooComplex(Exception):
    pass


def parsed(block: str, indent: str) -> libcst.IndentedBlock:
    """Whole lines of statements and comments. Each inner block keeps its own step."""
    if max(line.count("(") + line.count("[") for line in block.split("\n")) > MAX_BRACKETS:
        raise TooComplex
    import libcst

    class KeepSteps(libcst.CSTTransformer):
        def visit_SimpleStatementLine(self, node: libcst.SimpleStatementLine) -> bool:
            return False

        def leave_IndentedBlock(
            self, original_node: libcst.IndentedBlock, updated_node: libcst.IndentedBlock
        ) -> libcst.IndentedBlock:
            return updated_node.with_changes(indent=updated_node.indent or module.default_indent)

    try:
        module = libcst.parse_module(f"if 1:\n{block}\n" if indent else block + "\n")
    except libcst.ParserSyntaxError as error:
        raise TooComplex from error
    explicit = module.visit(KeepSteps())
    if indent:
        wrapper = libcst.ensure_type(explicit.body[0], libcst.If)
        return libcst.ensure_type(wrapper.body, libcst.IndentedBlock)
    first, *others = explicit.body
    first = first.with_changes(leading_lines=[*explicit.header, *first.leading_lines])
    return libcst.IndentedBlock([first, *others], footer=explicit.footer)


def printed(suite: libcst.IndentedBlock, indent: str) -> str:
    import libcst

    parts = [suite.with_changes(indent=indent)] if indent else [*suite.body, *suite.footer]
    return "".join(map(libcst.Module([]).code_for_node, parts)).strip("\n")


def reindent(block: str, old: str, new: str) -> str:
    """Re-indent whole lines of statements and comments from `old` to `new`."""
    if old == new:
        return block
    if "\n" not in block:
        return new + block.removeprefix(old)
    suite = parsed(block, old)
    return printed(_continuing(suite, old, new) if "\\\n" in block else suite, new)


def _continuing(suite: libcst.IndentedBlock, old: str, new: str) -> libcst.IndentedBlock:
    """libcst keeps the margin of a line after a backslash as it is."""
    import libcst

    class Shift(libcst.CSTTransformer):
        def leave_SimpleWhitespace(
            self, original_node: libcst.SimpleWhitespace, updated_node: libcst.SimpleWhitespace
        ) -> libcst.SimpleWhitespace:
            return libcst.SimpleWhitespace(updated_node.value.replace(f"\\\n{old}", f"\\\n{new}"))

    return libcst.ensure_type(suite.visit(Shift()), libcst.IndentedBlock)
