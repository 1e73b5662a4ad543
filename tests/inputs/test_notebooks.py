"""Notebooks as people save them. IPython itself says what a cell means."""

import ast
import json
import re
import subprocess
import sys

import pytest
from IPython.core.inputtransformer2 import TransformerManager

import graphsafe
from graphsafe.cli import main
from graphsafe.inputs.cells import Cell
from graphsafe.inputs.magics import AUTOMAGICS, Masks
from support import findings, fixed, project

IMPORT = "import tensorflow as tf"
FLOOR = "def floor(x):\n    return max(x, 2)"
USE = "rows = tf.data.Dataset.range(4).map(floor)"
KEEP = "KEPT = {1, 3}\ndef keep(x):\n    return x in KEPT"
FILTER = "rows = tf.data.Dataset.range(4).filter(keep)"


def notebook(*codes, **metadata):
    cells = [{"cell_type": "code", "outputs": [], "source": c.splitlines(True)} for c in codes]
    return {"n.ipynb": json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=1)}


def codes(files):
    return ["".join(cell["source"]) for cell in json.loads(files["n.ipynb"])["cells"]]


def places(*cells):
    return [(f.cell, f.line, f.column) for f in findings(notebook(*cells))]


class WithoutMagics(ast.NodeTransformer):
    """Gives IPython's calls the form of our stand-ins."""

    def visit_Expr(self, node):
        return ast.Pass() if ast.unparse(node).startswith("get_ipython()") else node

    def visit_Call(self, node):
        return ast.Name("__magic__") if ast.unparse(node).startswith("get_ipython()") else node


LINES = [
    "!echo 'it is", "!!ls (", "%env A=1", "% env", "?len", "len??", "tf.*one*?", "%pip?", "a[0]?",
    "a = !ls", "a, b = !echo \"", "a['=!'] = %env A", "a.b =!ls", "a: list = %sx ls",
    "if a == b: c = !ls", "!curl \\\n    -o a \\\n  b", "a = !ls \\\n  -l", "a = 1  # why?",
    "a = (7\n% 2)", "a = (b\n!= 2)", "a = 7 \\\n% b", "a %= b", "a = '''\n!ls\n%env\n'''",
    "a = '= !ls'  # = %b", "f(a=\n  1)", "a = 'it\\'s ('", "run = 3", "time -= 1", "cat if a else b",
]  # fmt: skip
SETTINGS = [
    "@", "x = 1\n@\ny = 2", "!ls\n@\n%pwd", "\n\n@\n\n", "if x:\n\t@\nelse:\n\t@",
    "def f():\n  try:\n    for x in y:\n      @\n  except OSError:\n    @\n  return 1",
    "  x = 1\n  @", ">>> x = 1\n>>> if x:\n...     @", "In [4]: if x:\n   ...:     @",
]  # fmt: skip


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_cell_means_what_it_means_to_ipython(setting):
    compared = 0
    for line in LINES:
        code = setting.replace("@", line)
        try:
            theirs = ast.parse(TransformerManager().transform_cell(code))
        except SyntaxError:
            continue
        cell, compared = Cell(code, 1, Masks()), compared + 1
        assert ast.unparse(ast.parse(cell.text)) == ast.unparse(WithoutMagics().visit(theirs)), code
        assert cell.text.count("\n") == code.count("\n")
        assert cell.code_for(cell.text + "\nz").rpartition("\n")[0] == code
    assert compared >= 20


def test_every_line_magic_of_ipython_may_lack_its_sign(tmp_path):
    listing = "print(*get_ipython().magics_manager.lsmagic()['line'])"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", listing]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "pip" in names and set(names) <= AUTOMAGICS


@pytest.mark.parametrize(
    "cell",
    [
        "pip install pandas==2.2 --quiet",
        "cd ../data",
        "tensorboard --logdir runs",
        "#@title Install\n\n%%capture\n!pip install pandas",
        "# settings\n%%writefile a.yaml\nkey: any (text",
        "%%time\n%%bash\nfor f in *; do echo $f; done",
        "%%writefile {path}\nkey: any (text",
        " import os\nimport sys",
        "raise SystemExit",
        "%time",
    ],
)
def test_such_a_cell_costs_nothing_and_stays(cell):
    assert places(IMPORT, cell, FLOOR, USE) == [(3, 2, 12)]
    assert codes(fixed(notebook(IMPORT, cell, FLOOR, USE)))[1] == cell


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("x = 1\nf(x,\n", "cell 2, line 2: '(' was never closed"),
        ("Next we load the data", "cell 2, line 1"),
        ("!ls\nprint 'done'", "cell 2, line 2: this looks like Python 2"),
        ("text = '''", "cell 2, line 1"),
        ("x = 1" + " + 1" * 100_000, "cell 2: nested deeper"),
    ],
    ids=range(5),
)
def test_a_broken_cell_is_named_and_costs_only_itself(cell, cause):
    with project(notebook(IMPORT, cell, FLOOR, USE)):
        plan = graphsafe.plan_fixes()
    [skipped], [change] = plan.remaining.skipped, plan.changes
    after = codes({"n.ipynb": change.after})
    assert cause in skipped.reason and after[1] == cell and "tf.maximum" in after[2]


@pytest.mark.parametrize(
    "cells",
    [
        (USE, FLOOR, IMPORT),
        (IMPORT, "def load():\n    return source.map(floor)\nload()", FLOOR, "source = " + USE[7:-11]),
        ("rows = data.Dataset.range(4).map(floor)", FLOOR, "from tensorflow import data"),
        (IMPORT, "rows = tf.data.Dataset.range(4)", "rows.map(floor)", FLOOR + "\nrows = None"),
    ],
)  # fmt: skip
def test_cells_count_in_any_order(cells):
    [(cell, line, _)] = places(*cells)
    assert (cells[cell - 1][:9], line) == ("def floor", 2)


def test_a_name_that_is_bound_in_time_is_not_taken_from_a_later_cell():
    assert places(IMPORT, "def floor(x):\n    return x", USE, FLOOR) == []


@pytest.mark.parametrize(
    "head",
    ["%time ", "%timeit -n 3 -r1 ", "kept = %time ", "%time for _ in 'ab': ", "if x:\n  %time "],
)
def test_code_under_a_line_magic_is_fixed_on_its_line(head):
    call = "tf.data.Dataset.range(4).map(lambda an_index_with_a_long_name: max(an_index_with_a_long_name, 2))"
    files = notebook(IMPORT, f"{head}{call}  # slow")
    [finding] = findings(files)
    assert finding.source == f"{head}{call}  # slow".split("\n")[-1]
    assert (
        finding.source[finding.column - 1 : finding.end_column - 1] == call[call.index("max") : -1]
    )
    assert codes(fixed(files))[1] == f"{head}{call.replace('max', 'tf.maximum')}  # slow"


@pytest.mark.parametrize("margin", ["  ", "\t", ">>> ", "In [1]: "])
def test_a_pasted_cell_keeps_its_margin(margin):
    def pasted(code):
        return re.sub(r"(?m)^(?=.)" if margin.isspace() else "(?m)^", margin, code)

    plain = codes(fixed(notebook(IMPORT, KEEP, FILTER)))[1]
    assert places(IMPORT, pasted(KEEP), FILTER) == [(2, 3, 12 + len(margin))]
    assert codes(fixed(notebook(IMPORT, pasted(KEEP), FILTER)))[1] == pasted(plain)


@pytest.mark.parametrize("magic", ["%%writefile task.py", "%%python", "%%timeit -n 1"])
def test_a_cell_with_names_of_its_own_gets_its_own_helper_and_import(magic):
    pytest.importorskip("tensorflow")
    own = f"{magic}\nfrom tensorflow import data\n{KEEP}\n{FILTER.replace('tf.', '')}"
    own = own.replace("KEPT", "OWN") if "timeit" in magic else own
    for cells in ([IMPORT, own, KEEP, FILTER], [IMPORT, KEEP, FILTER, own]):
        after = codes(fixed(notebook(*cells)))
        head, _, body = after.pop(cells.index(own)).partition("\n")
        assert head == magic
        seen = IMPORT if "timeit" in magic else ""
        for program in (f"{seen}\n{body}", "\n".join(after)):
            names = {}
            exec(program, names)
            assert list(names["rows"].as_numpy_iterator()) == [1, 3]


@pytest.mark.parametrize(
    ("use", "count"),
    [
        ("from task import floor\n" + USE, 1),
        ("from task import *\n" + USE, 1),
        ("import task as t\n" + USE.replace("floor", "t.floor"), 1),
        (USE, 0),
    ],
)
def test_a_written_file_is_reached_by_an_import_alone(use, count):
    assert places(IMPORT, "%%writefile task.py\n" + FLOOR, use) == [(2, 3, 12)] * count


def test_format_3_is_read_and_written():
    def saved(*inputs):
        cells = [{"cell_type": "code", "input": code.splitlines(True)} for code in inputs]
        sheets = [{"cells": [{"cell_type": "heading", "source": []}]}, {"cells": cells}]
        return {"n.ipynb": json.dumps({"nbformat": 3, "worksheets": sheets})}

    assert findings(saved(IMPORT, FLOOR, USE))[0].cell == 3
    after = codes(fixed(notebook(IMPORT, FLOOR, USE)))
    assert fixed(saved(IMPORT, FLOOR, USE)) == saved(*after)


@pytest.mark.parametrize(
    ("metadata", "count"),
    [({"kernelspec": None}, 1), ({"language_info": {"name": "R"}}, 0)],
)
def test_the_kernel_decides(metadata, count):
    assert len(findings(notebook(IMPORT, FLOOR, USE, **metadata))) == count


@pytest.mark.parametrize(
    ("text", "cause"), [("", "is empty"), ("version https://git-lfs.invalid\n", "git lfs pull")]
)
def test_a_stub_is_named(text, cause):
    with project({"n.ipynb": text}):
        assert cause in graphsafe.check().skipped[0].reason


def test_a_script_in_cells_may_hold_magics():
    head = f"# %%\n%load_ext autoreload\n{IMPORT}\n# %%\n%%bash\necho (\n\n# %%\n%%time\n"
    script = f"{head}{FLOOR}\n\n%time {USE}\n".replace("\n", "\r\n")
    assert [(f.line, f.column) for f in findings({"a.py": script})] == [(11, 12)]
    assert fixed({"a.py": script})["a.py"] == script.replace("max", "tf.maximum")


def test_explain_shows_the_line_as_it_is_saved(capsys):
    with project(notebook(IMPORT, FLOOR, "%time " + USE)):
        assert main(["explain", "n.ipynb:cell3:1"]) == 0
        assert capsys.readouterr().out.startswith(f"    %time {USE}\n")
        assert main(["explain", "n.ipynb:cell3:2"]) == 2
