"""Definitions, uses and liveness inside one function."""

import ast

import pytest

from analysing import first
from graphsafe.analysis.program.flow import Flow, stored_names


def function(*lines):
    return ast.parse("\n    ".join(["def f(a, rows):", *lines])).body[0]


@pytest.mark.parametrize(
    ("after", "is_live"), [("return x", True), ("return a", False), ("x = 2; return x", False)]
)
def test_a_name_is_live_if_its_value_is_read_later(after, is_live):
    node = function("if a: x = 1", after)
    assert Flow(node).is_live_after("x", first(node, ast.If)) == is_live


@pytest.mark.parametrize(
    ("body", "is_carried"), [("x += row", True), ("a(x); x = row", True), ("x = row; a(x)", False)]
)
def test_a_name_is_carried_if_a_pass_reads_it_first(body, is_carried):
    node = function("x = 0", f"for row in rows: {body}")
    assert Flow(node).is_carried("x", first(node, ast.For)) == is_carried


@pytest.mark.parametrize(("second", "line"), [("x = 2", 3), ("if a: x = 2", None)])
def test_only_definition(second, line):
    node = function("x = 1", second, "return x")
    found = Flow(node).only_definition(first(node, ast.Return).value)
    assert getattr(found, "lineno", None) == line


def test_inner_scopes_store_no_names():
    node = function("y, x = [z for z in rows]", "def g(): w = 1", "y = 2")
    assert stored_names(node.body) == ["y", "x"]
