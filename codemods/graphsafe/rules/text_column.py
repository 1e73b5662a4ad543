"""A Hugging Face dataset is put in the torch or JAX format with a text column in `columns`.

The evidence is the code, or the first megabyte of the local CSV or JSON file that it loads, itself
or through a DataFrame that nothing changes. The `tensorflow` format holds text, and is no fault.

Error: can't convert np.ndarray of type numpy.str_
Error: must be Tensor, not list
Error: 'list' object has no attribute 'to'

Why: Text cannot become a torch tensor. Up to datasets 2.5 reading a row raises a TypeError. Later
versions hand back a list of strings, which fails in the loss or in `.to(device)`.

Fix: The column is cast to a `ClassLabel` with one sorted set of labels for all splits.
`DatasetDict.class_encode_column` numbers each split on its own, which silently mislabels. The cast
needs a recent datasets: it works in 5.2 and fails in 2.0.

Safety: Always unsafe, because the ids are a choice, and free text is no label.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Instance, known, parts
from graphsafe.analysis.models.tables.evidence import original, text_evidence
from graphsafe.lowering.remedies.columns import encode_columns
from graphsafe.lowering.remedies.dataframes import keeps_column
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.COLUMN, detected_in="models/tables/hugging_face", fixed_in="remedies/columns")
def check(cx: Context) -> Problem | None:
    call, (table, kind, listed) = cx.node, cx.values
    makes_tensors = known(kind) in ("torch", "pt", "pytorch", "jax")
    if not (makes_tensors and isinstance(table, Instance)):
        return None
    folders = [cx.module.folder, cx.analysis.project.root]
    names = [name for part in parts(listed) or [listed] if isinstance(name := known(part), str)]
    if isinstance(frame := table.state.get("frame"), Instance):
        names = [name for name in names if keeps_column(cx.analysis, frame, original(table, name))]
    evidence = {name: found for name in names if (found := text_evidence(table, name, folders))}
    if not evidence or not isinstance(call, ast.Call):
        return None
    name, found = next(iter(evidence.items()))
    message = f"the column {name!r} holds text ({found}), which the {known(kind)} format cannot make a numeric tensor"
    return cx.problem(message, cx.rewrite(lambda w: encode_columns(w, call, table, list(evidence))))
