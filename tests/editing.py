"""Random edits to a project, of the kinds that people make."""

import ast


def _functions(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def _insert(lines, statement, text):
    first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
    lines.insert(first - 1, " " * statement.col_offset + text)


def _argument(rng, function):
    return rng.choice([a.arg for a in function.args.args if a.arg != "self"] or ["0"])


def add_fault(rng, tree, lines):
    function = rng.choice(_functions(tree))
    form = rng.choice(["({}).numpy()", "print({})", "{} in {{1, 2}}", "[row for row in {}]"])
    _insert(lines, function.body[-1], form.format(_argument(rng, function)))


def add_call(rng, tree, lines):
    caller, callee = rng.choice(_functions(tree)), rng.choice(_functions(tree))
    name = f"self.{callee.name}" if callee.col_offset else callee.name
    _insert(lines, caller.body[-1], f"{name}({_argument(rng, caller)})")


def trace(rng, tree, lines):
    _insert(lines, rng.choice(_functions(tree)), "@tf.function")


def return_early(rng, tree, lines):
    function = rng.choice(_functions(tree))
    _insert(lines, rng.choice(function.body), f"return {_argument(rng, function)}")


def delete(rng, tree, lines):
    node = rng.choice([node for node in ast.walk(tree) if isinstance(node, ast.stmt)])
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    lines[first - 1 : node.end_lineno] = [" " * node.col_offset + "pass"] * bool(node.col_offset)


def rename(rng, tree, lines):
    function = rng.choice(_functions(tree))
    lines[function.lineno - 1] = lines[function.lineno - 1].replace("def ", "def new_", 1)


def change_constant(rng, tree, lines):
    node = rng.choice([node for node in tree.body if isinstance(node, ast.Assign)])
    value = rng.choice(["None", "[1, 2]", "tf.constant([1, 2])"])
    lines[node.lineno - 1 : node.end_lineno] = [f"{ast.unparse(node.targets[0])} = {value}"]


def comment(rng, tree, lines):
    _insert(lines, rng.choice(tree.body), "# to do")


def break_syntax(rng, tree, lines):
    _insert(lines, rng.choice(tree.body), "def (")


EDITS = [
    *[add_fault, add_call, trace, return_early, delete] * 3,
    *[rename, change_constant, comment, break_syntax],
]


def edited(rng, text):
    """The text after one edit, or as it was if the edit has no place in it."""
    lines = text.split("\n")
    try:
        rng.choice(EDITS)(rng, ast.parse(text), lines)
    except (IndexError, SyntaxError):
        return text
    return "\n".join(lines)
