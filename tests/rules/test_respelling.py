"""The same program, spelled another way, gets the same findings and an equivalent fix."""

import ast
import io
import itertools
import re
import tokenize

from hypothesis import given, settings
from hypothesis import strategies as st

from support import findings, fixed, fixtures


def replace_names(text, names):
    lines = text.split("\n")
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    for before, token in reversed(list(itertools.pairwise(tokens))):
        if token.type == tokenize.NAME and token.string in names and before.string != ".":
            (row, start), end = token.start, token.end[1]
            lines[row - 1] = lines[row - 1][:start] + names[token.string] + lines[row - 1][end:]
    return "\n".join(lines)


def parenthesize(text):
    """Put brackets around every argument and operand that is a name or a call."""
    lines = text.split("\n")
    tree = ast.parse(text)
    quoted = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr)
        for inner in ast.walk(node)
    }
    marks = []
    for node in ast.walk(tree):
        children = (
            node.args
            if isinstance(node, ast.Call)
            else [node.left]
            if isinstance(node, ast.BinOp | ast.Compare)
            else []
        )
        for child in children:
            if (
                isinstance(child, ast.Name | ast.Call)
                and child not in quoted
                and lines[child.lineno - 1].isascii()
            ):
                marks += [
                    (child.lineno, child.col_offset, "( "),
                    (child.end_lineno, child.end_col_offset, " )"),
                ]
    for row, column, mark in sorted(marks, reverse=True):
        lines[row - 1] = lines[row - 1][:column] + mark + lines[row - 1][column:]
    return "\n".join(lines)


def local_names(text):
    tree = ast.parse(text)
    stored = {
        n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    }
    pinned = {n.arg for n in ast.walk(tree) if isinstance(n, ast.keyword | ast.arg)} | {
        n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute)
    }
    quoted = {
        n.id
        for f in ast.walk(tree)
        if isinstance(f, ast.JoinedStr)
        for n in ast.walk(f)
        if isinstance(n, ast.Name)
    }
    return stored - pinned - quoted - {"_"}


def own_aliases(text):
    """A name that another file hands on cannot be changed in this one alone."""
    bound = {node.asname for node in ast.walk(ast.parse(text)) if isinstance(node, ast.alias)}
    return {old: new for old, new in (("tf", "flow"), ("np", "numeric")) if old in bound}


RESPELLINGS = {
    "one line each": lambda text: ast.unparse(ast.parse(text)) + "\n",
    "two spaces": lambda text: re.sub(r"(?m)^(    )+", lambda found: found[0][::2], text),
    "comments": lambda text: re.sub(r"(?m)([\w)\],:(\[])$", r"\1  # kept", text),
    "parentheses": parenthesize,
    "aliases": lambda text: (
        replace_names(text, own_aliases(text)) if 'f"' not in text and "f'" not in text else text
    ),
    "names": lambda text: replace_names(text, {name: f"my_{name}" for name in local_names(text)}),
}


def shape_of(text):
    """The syntax tree, without its names."""
    tree = ast.parse(text)
    tree.body = [node for node in tree.body if not isinstance(node, ast.Import)]
    for node in ast.walk(tree):
        for field in ("id", "arg", "name"):
            if isinstance(getattr(node, field, None), str):
                setattr(node, field, "name")
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = ["name"] * len(node.names)
        elif isinstance(node, ast.Attribute):  # a new one is named after a variable
            node.attr = node.attr.removeprefix("my_")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = node.value.replace("flow.", "tf.")
    return ast.dump(tree)


# Their fix drops or merges lines, unless those have a comment.
SHAPED_BY_COMMENTS = {
    "append-in-loop/front-and-reverse",
    "append-in-loop/segments",
    "no-autograph/warmup-then-decay",
    "tensor-as-constant/example",
    "tensor-as-constant/ones-of-static-shape",
    "tensor-comprehension/append-afterwards",
    "variable-per-call/scratch-with-slices",
}


@settings(max_examples=250)
@given(
    st.sampled_from(fixtures()),
    st.lists(st.sampled_from(list(RESPELLINGS)), min_size=1, max_size=3, unique=True),
)
def test_respelled_fixture(fixture, chosen):
    before = fixture.files("before")
    text = before["program.py"]
    for name in sorted(chosen, key=list(RESPELLINGS).index):
        text = RESPELLINGS[name](text)
    respelled = {**before, "program.py": text}

    def summary(files):
        return [(finding.rule, finding.fix) for finding in findings(files)]

    assert summary(respelled) == summary(before)
    after = fixed(respelled, unsafe=True)["program.py"]
    expected = fixture.text("after.py" if fixture.is_fixed else "before.py")
    if "comments" in chosen and str(fixture) in SHAPED_BY_COMMENTS:
        assert summary({**before, "program.py": after}) == []
    else:
        assert shape_of(after) == shape_of(expected)
    if after.count(".is_tensor(") > text.count(".is_tensor("):
        assert after.count("# kept") >= text.count("# kept")  # both copies of the code have them
    else:
        assert after.count("# kept") == text.count("# kept")
