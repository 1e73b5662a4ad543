"""A tf.train.Example is built from tensors in traced code.

Error: has type .*Tensor, but expected one of
Error: Value must be iterable
Error: Tensor' object cannot be interpreted as an integer

Why: Protocol buffers are Python objects, and no op builds one.

Fix: Where the function is mapped over a dataset whose only consumer is a Python write loop, the
call moves into that loop.

Safety: Safe. Anywhere else the code needs restructuring, and there is no fix.
"""

import ast

from graphsafe.analysis.domain.frames import TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.remedies import serialization
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.PROTO, detected_in="models/protos", fixed_in="remedies/serialization")
def check(cx: Context) -> Problem | None:
    message = "a tf.train.Example is a Python object, and cannot be built from tensors in a graph"
    trace = cx.analysis.trace_of(cx.event.frame)
    if not (trace and trace.kind is TraceKind.DATASET_MAP and isinstance(trace.site, ast.Call)):
        advice = "build the Example in eager code, from the graph's results"
        return cx.problem(message, cx.no_fix(Cause.ON_HOST, advice))
    site, module = trace.site, trace.module
    return cx.problem(
        message,
        cx.rewrite(lambda w: serialization.example_into_loop(type(w)(w.draft, module, site), site)),
    )
