"""What an owner could do about each cause that holds an escape."""

from graphsafe.fitness.objections import Cause, Fitness

_MOVE_OUT = "do this in the caller and pass its result in"
_BY_CAUSE = {
    Cause.ON_HOST: f"{_MOVE_OUT}; or wrap it in tf.numpy_function",
    Cause.NO_GRAPH_FORM: f"write it with TensorFlow ops, or {_MOVE_OUT}",
    Cause.USE_HAS_NO_FORM: f"write it with TensorFlow ops, or {_MOVE_OUT}",
    Cause.NEEDS_VALUE: "use the tensor itself, or return it and read its value in the caller",
    Cause.RUNS_ONCE: "return the value, and keep it in the caller; or keep it in a tf.Variable",
    Cause.SHOWN_ONCE: "return the value, and log it in the caller; or use tf.print",
    Cause.STALE_READ: "keep it in a tf.Variable, pass it as a tensor, or define the step anew after it",
    Cause.LOST_ERROR: "catch the error in the caller",
    Cause.LEAVES_EARLY: "decide that before the tape opens, or after the update",
    Cause.UNSET_NAME: "give it a value on every path",
    Cause.RETRACES: "pass tensors of a few shapes, and make each object once",
    Cause.MAKES_VARIABLES: "build it before the first step, or define the step beside it",
    Cause.NOT_STATIC: "use tf.shape, or set the shape first",
    Cause.OUTLIVES_TRACE: "return it from the step",
    Cause.SLOWER: "work on whole tensors, or leave it eager",
    Cause.OTHER_STREAM: "draw the numbers in the caller, or pass --unsafe",
    Cause.CODE_UNSEEN: f"{_MOVE_OUT}; or decorate by hand, and run `verify --against HEAD`",
    Cause.ON_PURPOSE: "",
    Cause.INTERNAL: "",
    Cause.DISPROVED: "",
}


def advice(cause: Cause, kind: str, has_run: bool) -> str:
    if cause is Cause.ON_HOST and kind.endswith("_function"):
        return "do this work once, before the graph, and feed it the results"
    if cause in _BY_CAUSE:
        return _BY_CAUSE[cause]
    if cause.fitness is Fitness.UNKNOWN and not has_run:
        return "let a run decide: `migrate --run -- YOUR COMMAND`"
    return "change it by hand, and run `verify --against HEAD`"
