"""`int()` or `float()` of a 64-bit tensor loses bits under AutoGraph.

Why: AutoGraph turns them into casts to int32 and float32. Eagerly they keep the whole value.
Nothing fails. Only tensors that are declared or seen to need 64 bits are reported.

Fix: The value stays in 64 bits, and is cast where it meets other tensors.

Safety: Safe when every use of the number is in sight.
"""

from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Span
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.CONVERSION, detected_in="models/builtins", fixed_in="lift/builtin_calls")
def check(cx: Context) -> Problem | None:
    tensor = to_tensor(cx.values[0])
    if tensor.span is not Span.WIDE or tensor.dtype != f"{cx.name}64":
        return None
    message = f"AutoGraph makes {cx.name}() a cast to {cx.name}32, which loses part of this {tensor.dtype}"
    return cx.problem(message, cx.lift, Symptom.SILENT)
