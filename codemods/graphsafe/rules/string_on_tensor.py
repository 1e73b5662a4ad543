"""Python string code is given a tensor.

This covers str methods, `in`, `os.path`, `open`, f-strings, `%` and `.format`.

Error: object has no attribute '(split|strip|lower|upper|replace|startswith|endswith|decode)'
Error: expected str, bytes or os.PathLike object, not

Why: A string tensor is no str. Formatting one does not fail: it bakes the symbolic tensor's name
into the graph.

Fix: `tf.strings` ops and `tf.io.read_file`. Literal text is escaped for the regular expressions,
and paths are taken to use forward slashes. After `.numpy().decode()`, so does `re.sub` with a
pattern that RE2 shares and that cannot match the empty string.

Safety: Safe where the code always raised. After `.numpy().decode()`, case, white space and
classes such as `\\w` differ on a few non-ASCII characters, so those fixes are unsafe.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.STRING, detected_in="python/lookups python/text", fixed_in="values/strings")
def check(cx: Context) -> Problem | None:
    if cx.form is not Form.FORMAT:
        return cx.problem(f"{cx.name} works on Python strings, and this is a tensor", cx.lift)
    if not cx.reaches_graph():  # a name or a message may well describe the tensor
        return None
    message = f"{cx.text()} holds the symbolic tensor's name in a graph, and not its value"
    return cx.problem(message, cx.lift, Symptom.SILENT)
