r"""A saved function calls a `py_function`, so the model runs only in the process that saved it.

Error: (callback|token) .{0,20}pyfunc_\w+ is not found
Error: Could not find callback with key=pyfunc

Why: A SavedModel holds the name of the Python function, and not its code. Saving succeeds.

Fix: None. `graphsafe migrate` may turn the function into ops.

Safety: Nothing is rewritten.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.SAVED_PYTHON, detected_in="deployment/saved")
def check(cx: Context) -> Problem | None:
    message = f"{cx.witness} saves a call of {cx.name}, which no other process can run"
    return cx.problem(message, cx.no_fix(Cause.ON_HOST, "`graphsafe migrate` may turn it into ops"))
