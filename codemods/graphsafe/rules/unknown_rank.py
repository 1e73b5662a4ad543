r"""A tensor of unknown rank reaches an op that needs one.

It comes from `decode_image`, `parse_tensor`, a `py_function` or `from_generator`. Many ops take such
a tensor, so only a use that fails is reported.

Error: 'images' contains no shape
Error: as_list\(\) is not defined on an unknown TensorShape
Error: (Cannot take the length of|Cannot iterate over a) shape with unknown rank
Error: Cannot infer argument `num` from shape <unknown>
Error: component \d+ has unknown rank
Error: Number of mask dimensions must be specified
Error: which discard static shape information

Why: The rank of such a result depends on the data, and a graph is built before there is any.

Fix: `set_shape` or `output_shapes` with the shape that the code in sight gives, and
`expand_animations=False` for an image. Otherwise the finding shows the line to add.

Safety: Safe when the shape is in sight. Unsafe for an image, since a GIF loses its other frames.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.state.sources import Place
from graphsafe.lowering.remedies import ranks
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.NO_RANK, detected_in="models/ranks", fixed_in="remedies/ranks")
def check(cx: Context) -> Problem | None:
    assert cx.event.witness is not None
    source = Place(cx.event.witness.frame, cx.event.witness.node)
    message = f"{cx.text()} needs a rank, and a graph knows none for the result of {cx.witness}"
    return cx.problem(message, cx.rewrite_witness(lambda w: ranks.state_shape(w, source)))
