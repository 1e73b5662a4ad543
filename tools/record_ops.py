"""Call every public op of the installed TensorFlow and Keras, and write down what it did.

Run it once with each version of Keras. It rewrites that version's file in knowledge/, and prints the
coverage of each namespace. knowledge/observed.py describes a row.
"""

import argparse
import contextlib
import inspect
import itertools
import json
import logging
import os
import re
import tempfile
import warnings
from collections import Counter, defaultdict

# With oneDNN, some kernels end the process on an odd argument.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import keras
import numpy as np
import tensorflow as tf
from op_calls import KERAS, NEVER_CALLED, Op, public_ops
from op_limits import limits
from op_results import Results
from op_samples import LAYER_INPUTS, guessed_calls, own_call

from graphsafe.knowledge import observed

RELEASES = f"tensorflow {tf.__version__} keras {keras.__version__} numpy {np.__version__}"


def parameters_of(function):
    """Those that take a position, then `*` and the others. No position can be told after `*args`."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if (
            parameter.kind in (parameter.VAR_POSITIONAL, parameter.KEYWORD_ONLY)
            and "*" not in words
        ):
            words.append("*")
        if parameter.kind is not parameter.VAR_KEYWORD:
            words.append(parameter.name)
    return " ".join(words)


def base_call(op):
    """The first call that runs eagerly and in a graph."""
    own = own_call(op.name, op.signature)
    calls = itertools.chain([own] if own else [], guessed_calls(op.signature))
    return next((call for call in calls if op.eagerly(call) and op.traced(call)), None)


def _facts(found):
    return [f"{fact}={','.join(words)}" for fact, words in found.items() if words]


def _of_layer(op):
    """Only its arguments are recorded. Where it can be, it is applied too, since that reads them."""
    base = base_call(op)
    if base is None:
        return "", []
    for op.layer_input in [*LAYER_INPUTS, None]:
        if (outcome := op.eagerly(base)) and not outcome.makes_variables and op.traced(base):
            break
        if outcome and op.layer_input is not None:
            op.layer_input = None
            break
    return "layer", _facts(limits(op, base))


def _of_function(op):
    base = base_call(op)
    if base is None:
        return "", []
    results = Results(op, base)
    effect, shape = results.effect(), results.shape()
    maps_items = shape == "first" and effect == "pure" and results.by_dtype and results.maps_items()
    found = {
        "effect": [effect] if effect else [],
        "operands": results.operands,
        "dtypes": results.dtypes(),
        "fields": results.usual.fields if results.form == "tuple" else (),
        "shape": ["elementwise" if maps_items else shape] if shape else [],
        "traits": sorted(results.traits),
        "unsettled": results.unsettled,
        "retyping": results.retyping,
    }
    return results.form, _facts(found | limits(op, base))


def row_of(name, function):
    """Its parameters, the form of its result, and the other facts."""
    observe = _of_layer if inspect.isclass(function) else _of_function
    form, facts = ("", []) if NEVER_CALLED.fullmatch(name) else observe(Op(name, function))
    return "|".join((parameters_of(function), form, " ".join(facts)))


@contextlib.contextmanager
def quietly():
    """Work in an empty folder, without the warnings that odd arguments draw."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


def by_function():
    """Each function with all its names, of which the first picks its samples."""
    names, taken = defaultdict(list), set()
    for _, name, function in public_ops():
        if name not in taken:
            taken.add(name)
            names[function].append(name)
    return names


def rows_now(is_called, other_row):
    """A row for each name: a new one if its function `is_called`."""
    tf.debugging.disable_traceback_filtering()
    rows = {}
    with quietly():
        for index, (function, names) in enumerate(by_function().items()):
            observe = row_of if is_called(index, names) else other_row
            rows |= dict.fromkeys(names, observe(names[0], function))
    return rows


def write(rows):
    alike = defaultdict(list)
    for name in sorted(rows):
        alike[rows[name]].append(name)
    lines = [RELEASES, *(f"{' '.join(names)}|{row}" for row, names in alike.items())]
    observed.path(KERAS).write_text("\n".join(lines) + "\n", "utf-8")


def print_coverage(rows):
    counts = defaultdict(Counter)
    for namespace, name, _ in public_ops():
        form = rows[name].split("|")[1]
        counts[namespace].update(["all", form if form in ("", "other") else "known"])
    print(f"{'':32}  all known other uncalled")
    for namespace, count in counts.items():
        print(f"{namespace:32}{count['all']:5}{count['known']:6}{count['other']:6}{count['']:9}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="REGEX", default="", help="keep the other rows")
    parser.add_argument(
        "--sample", metavar="N", type=int, help="call every Nth op, and print the rows as JSON"
    )
    options = parser.parse_args()
    if options.sample:
        rows = rows_now(
            lambda index, _: index % options.sample == 0,
            lambda _, function: f"{parameters_of(function)}||",
        )
        print(json.dumps({"releases": RELEASES, "rows": rows}))
        return
    rows = rows_now(
        lambda _, names: any(re.search(options.only, name) for name in names),
        lambda name, _: observed.rows(KERAS)[name],
    )
    write(rows)
    print_coverage(rows)


if __name__ == "__main__":
    main()
