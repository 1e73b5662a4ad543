"""`to_tensor()` is called on a dense column of a Hugging Face dataset.

The evidence is the code, which spells out rows of one length.

Error: (Column|EagerTensor)' object has no attribute 'to_tensor'

Why: Only a ragged tensor has that method. In the `tensorflow` format early releases of datasets
made every column ragged, and later ones make a dense tensor of rows that agree.

Fix: `column[:]`, which reads all its rows. A call with arguments, which may pad, is made on a ragged
copy of them.

Safety: Safe, since the code always raised.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Instance
from graphsafe.analysis.models.tables.evidence import is_dense_tensor
from graphsafe.lowering.remedies.columns import read_dense
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.DENSE_COLUMN, detected_in="models/tables/hugging_face", fixed_in="remedies/columns")
def check(cx: Context) -> Problem | None:
    call, (column,) = cx.node, cx.values
    if not (
        isinstance(call, ast.Call) and isinstance(column, Instance) and is_dense_tensor(column)
    ):
        return None
    message = f"{cx.text()} needs a ragged tensor, but the rows of this column have one length"
    return cx.problem(message, cx.rewrite(lambda w: read_dense(w, call)))
