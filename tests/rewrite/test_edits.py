"""Edits of a file's text: additions, removals, indentation and wrapping."""

import ast

import pytest

from analysing import PATH, first, source_of
from graphsafe.rewrite.apply import apply_edits, lost_comments, syntax_problem
from graphsafe.rewrite.blocks import TooComplex, reindent
from graphsafe.rewrite.fix import Addition, Edit
from graphsafe.rewrite.layout import laid_out
from graphsafe.rewrite.removal import with_cuts, without_argument, without_statement


def replacing(source, old, new):
    start = source.text.index(old)
    return Edit(PATH, start, start + len(old), new)


def test_an_import_and_a_helper_are_added_once_where_they_belong():
    source = source_of("import io\nimport sys\n\n\n# About f.\ndef f():\n    return old\n")
    additions = [
        Addition(PATH, "def new():\n    pass", False, 7),
        Addition(PATH, "import math", True, 7),
    ]
    edits = [replacing(source, "old", "new()")]
    assert apply_edits(source, source.parse(), edits, additions * 2).text == (
        "import io\nimport math\nimport sys\n\n\n"
        "def new():\n    pass\n\n\n# About f.\ndef f():\n    return new()\n"
    )


def test_a_first_import_goes_below_the_docstring():
    source = source_of('"""About."""\n\nx = 1\n')
    changed = apply_edits(source, source.parse(), [], [Addition(PATH, "import re", True, 3)])
    assert changed.text == '"""About."""\n\nimport re\n\nx = 1\n'


def test_an_edit_that_breaks_the_syntax_is_told():
    source = source_of("x = 1\ny = old\n")
    assert syntax_problem(source, source.parse(), [replacing(source, "old", "(")])
    assert not syntax_problem(source, source.parse(), [replacing(source, "old", "()")])


def test_lost_comments():
    assert lost_comments("f('# text',  # one\n b)  # two", "f(b)  # two") == ["# one"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\ndel x  # why\nb\n", "a\nb\n"),
        ("a; del x\n", "a\n"),
        ("del x; a\n", "a\n"),
        ("if a: del x\n", "if a: pass\n"),
        ("a\n\ndel x\n\n\nb\n", "a\n\n\nb\n"),
    ],
)
def test_removing_a_statement(before, after):
    source = source_of(before)
    assert (
        with_cuts(before, [without_statement(source, first(source.parse(), ast.Delete))]) == after
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a, x=1)", "f(a)"),
        ("f(x=1, b=2)", "f(b=2)"),
        ("f(\n  a,\n  x=1,  # why\n)", "f(\n  a,\n)"),
    ],
)
def test_removing_an_argument(before, after):
    source = source_of(before)
    call = first(source.parse(), ast.Call)
    assert with_cuts(before, [without_argument(source, call, call.keywords[0])]) == after


def test_reindenting_moves_a_line_after_a_backslash_unless_it_is_in_a_string():
    block = '  a = b + \\\n      "c\\\n  d"'
    assert reindent(block, "  ", "    ") == '    a = b + \\\n        "c\\\n  d"'


def test_reindenting_leaves_the_inside_of_a_string():
    block = '    if a:\n      b = """\n    c"""'
    assert reindent(block, "    ", "  ") == '  if a:\n    b = """\n    c"""'


def test_a_block_that_cannot_be_parsed_is_refused():
    with pytest.raises(TooComplex):
        reindent("  a = (\n  b", "  ", "")


def test_only_new_long_lines_are_wrapped_with_the_files_indentation():
    arguments = f"{'a' * 22}, {'b' * 22}"
    head = f"def f():\n  old({arguments})\n"
    new = source_of(f"{head}  new({arguments})\n")
    wrapped = laid_out(source_of(head), new, 52)
    assert wrapped == f"{head}  new(\n    {arguments}\n  )\n"
