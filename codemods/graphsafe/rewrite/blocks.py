"""Move blocks of statements between indentation levels, with libcst.

Shifting lines would also shift the inside of multi-line strings.
"""

from __future__ import annotations

MAX_BRACKETS = 500  # libcst's parser overflows its stack on very long chains of calls


class TooComplex(Exception):
    pass


def reindent(block: str, old: str, new: str) -> str:
    """Re-indent whole lines of statements and comments from `old` to `new`."""
    if old == new:
        return block
    if "\n" not in block:
        return new + block.removeprefix(old)
    if max(line.count("(") + line.count("[") for line in block.split("\n")) > MAX_BRACKETS:
        raise TooComplex
    import libcst

    class KeepSteps(libcst.CSTTransformer):
        def leave_IndentedBlock(
            self, original_node: libcst.IndentedBlock, updated_node: libcst.IndentedBlock
        ) -> libcst.IndentedBlock:
            return updated_node.with_changes(indent=updated_node.indent or module.default_indent)

    try:
        module = libcst.parse_module(f"if 1:\n{block}\n" if old else block + "\n")
    except libcst.ParserSyntaxError as error:
        raise TooComplex from error
    explicit = module.visit(KeepSteps())
    if old:
        wrapper = libcst.ensure_type(explicit.body[0], libcst.If)
        suite = libcst.ensure_type(wrapper.body, libcst.IndentedBlock)
    else:
        first, *others = explicit.body
        first = first.with_changes(leading_lines=[*explicit.header, *first.leading_lines])
        suite = libcst.IndentedBlock([first, *others], footer=explicit.footer)
    return explicit.code_for_node(suite.with_changes(indent=new)).strip("\n")
