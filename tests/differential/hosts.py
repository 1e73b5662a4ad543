"""What runs the generated function: a trace, a dataset, a layer, an escape or a training loop.

A host defines the function from its body. It returns a driver, which is given a list of inputs and
returns the lines that put their results in `results`.
"""

from differential.draft import SCALAR, indented
from differential.expressions import expression
from differential.traps import caught
from differential.values import constants


def _results(draft):
    """Everything that the body sets, so that a graph has no dead op to prune."""
    return [(name, type_) for name, type_ in draft.variables if name not in draft.parameters]


def _returned(draft):
    return f"return {', '.join(name for name, _ in _results(draft))},"


def _define(draft, body, decorators=()):
    name = draft.name()
    parameters = ", ".join(draft.parameters)
    if draft.chance(0.3):
        annotation = "tf.Tensor" if draft.kind == "tensor" else "np.ndarray"
        parameters = ", ".join(f"{parameter}: {annotation}" for parameter in draft.parameters)
    draft.definitions += [*decorators, f"def {name}({parameters}):", *indented(body)]
    return name


def _attempt(draft, call):
    line = f"results.append({call})"
    if "handler" not in draft.traps:
        return [line]
    return ["try:", f"    {line}", f"except {caught(draft)}:", "    results.append('failed')"]


def _calls(draft, function):
    def drive(inputs):
        lines = []
        for position, arguments in enumerate(inputs):
            lines += draft.mutations * (position == 1)
            lines += _attempt(draft, f"{function}({constants(draft, [arguments], stacked=False)})")
        return lines

    return drive


def _slices(draft, inputs):
    return f"tf.data.Dataset.from_tensor_slices(({constants(draft, inputs, stacked=True)}))"


def _pipeline(draft, transformation):
    def drive(inputs):
        name = draft.name()
        tolerant = ".ignore_errors()" * ("handler" in draft.traps)
        epoch = f"results.append(list({name}))"
        second = [*draft.mutations, epoch] if draft.mutations and len(inputs) > 1 else []
        return [f"{name} = {_slices(draft, inputs)}.{transformation}{tolerant}", epoch, *second]

    return drive


def _traced(draft, body):
    signature = (
        f"(input_signature=[tf.TensorSpec([None, 3], tf.{draft.floats}), "
        f"tf.TensorSpec([None], tf.{draft.ints}), tf.TensorSpec([], tf.{draft.ints})])"
    )
    options = draft.pick(["", "", signature, signature, "(autograph=False)"])
    return _calls(draft, _define(draft, [*body, _returned(draft)], [f"@tf.function{options}"]))


def _switched_off(draft, body):
    draft.definitions.append("tf.config.run_functions_eagerly(True)")
    return _traced(draft, body)


def _mapped(draft, body):
    return _pipeline(draft, f"map({_define(draft, [*body, _returned(draft)])})")


def _filtered(draft, body):
    verdict = f"return {expression(draft, draft.truth(), 2)}"
    return _pipeline(draft, f"filter({_define(draft, [*body, verdict])})")


def _layer(draft, body):
    cls, parameters = draft.name().title(), ", ".join(draft.parameters)
    draft.definitions += [
        f"class {cls}(keras.layers.Layer):",
        f"    def call(self, {parameters}):",
        *indented(indented([*body, _returned(draft)])),
    ]
    layer = draft.define(f"{cls}(dtype={draft.floats!r})")
    return _calls(draft, _define(draft, [f"return {layer}({parameters})"], ["@tf.function"]))


def _escape(draft, body, wrapper, returned):
    function, parameters = _define(draft, [*body, returned]), ", ".join(draft.parameters)
    dtypes = ", ".join(f"tf.{type_.dtype}" for _, type_ in _results(draft))
    call = f"tf.{wrapper}({function}, [{parameters}], [{dtypes}])"
    outer = draft.name()
    draft.definitions += [f"def {outer}({parameters}):", f"    return {call}"]
    return _pipeline(draft, f"map({outer})")


def _py_function(draft, body):
    return _escape(draft, body, "py_function", _returned(draft))


def _numpy_function(draft, body):
    def as_array(name, type_):
        if type_.kind == "array":
            return name
        if type_.shape == SCALAR and type_.dtype != "bool":
            return f"np.{type_.dtype}({name})"
        return f"np.array({name}, {type_.dtype!r})"

    returned = ", ".join(as_array(*result) for result in _results(draft))
    return _escape(draft, body, "numpy_function", f"return {returned}")


def _step(draft, body):
    weight = draft.define(f"tf.Variable(0.5, dtype=tf.{draft.floats})")
    tape, loss = draft.name(), draft.name()
    draft.observed.append(f"{weight}.numpy()")
    descent = [
        f"with tf.GradientTape() as {tape}:",
        f"    {loss} = {weight} * {expression(draft, draft.real(), 0)}",
        f"{weight}.assign_sub(0.25 * {tape}.gradient({loss}, {weight}))",
    ]
    function = _define(draft, [*body, *descent, _returned(draft)])

    def drive(inputs):
        batch = ", ".join(draft.name() for _ in draft.parameters)
        passes = [*_attempt(draft, f"{function}({batch})"), *draft.mutations]
        data = draft.name()
        return [f"{data} = {_slices(draft, inputs)}", f"for {batch} in {data}:", *indented(passes)]

    return drive


HOSTS = {
    "function": _traced,
    "run_functions_eagerly": _switched_off,
    "map": _mapped,
    "filter": _filtered,
    "layer": _layer,
    "py_function": _py_function,
    "numpy_function": _numpy_function,
    "step": _step,
}
