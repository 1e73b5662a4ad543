"""Generated code as a value, and the templates that build it."""

import ast

import pytest

from graphsafe.rewrite.code import ATOM, Code
from graphsafe.rewrite.template import fill, string_literal


def test_code_is_read_as_syntax():
    assert Code("(a + b)").is_enclosed and not Code("(a) + (b)").is_enclosed
    assert Code("(a) + (b)").within(ATOM) == "((a) + (b))"
    assert Code("axis=1").within(ATOM) == "axis=1"
    assert (Code("f(g(x))").callee, Code("f(x) + 1").callee) == ("f", "")
    assert (Code("-3").integer, Code("3.0").integer) == (-3, None)
    assert Code("a or b").starred == "*(a or b)"


def test_a_draw_is_not_pure():
    assert not Code("1 + tf.random.uniform([])").is_pure
    assert Code("f('tf.random.uniform([])')").is_pure


@pytest.mark.parametrize(
    ("template", "part", "expected"),
    [
        ("$x * 2", "a + b", "(a + b) * 2"),
        ("$x - 2", "a - b", "a - b - 2"),
        ("2 - $x", "a - b", "2 - (a - b)"),
        ("$x ** 2", "-a", "(-a) ** 2"),
        ("$x[0]", "a if b else c", "(a if b else c)[0]"),
        ("f($x)", "a if b else c", "f(a if b else c)"),
        ("f($x)", "a, b", "f((a, b))"),
        ("f(a, $x)", "", "f(a)"),
    ],
)
def test_a_part_gets_just_the_parentheses_that_it_needs(template, part, expected):
    assert fill(template, {"x": part}) == expected


def test_only_the_template_follows_the_files_style():
    assert fill('tf.f($x, "a")', {"x": 'tf.g("b")'}, "T", "'") == """T.f(tf.g("b"), 'a')"""


@pytest.mark.parametrize("quote", "'\"")
@pytest.mark.parametrize("value", ["", "it's", 'a "b"', "\\d", "end\\", "é\n"])
def test_a_literal_is_ascii_and_gives_its_value(value, quote):
    literal = string_literal(value, quote)
    assert literal.isascii() and ast.literal_eval(literal) == value
