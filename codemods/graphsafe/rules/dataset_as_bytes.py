"""A tf.data.Dataset is handed to something that wants bytes.

This covers `tf.train.BytesList`, also through a helper, `tf.io.serialize_tensor` and
`TFRecordWriter.write`.

Error: but expected one of: bytes
Error: incompatible function arguments
Error: expected bytes, .*Dataset found
Error: Attempt to convert a value .*Dataset

Why: A dataset is a recipe for elements, and has no bytes until something iterates over it.

Fix: One pass over the elements. A `BytesList` gets one serialized tensor per component: elements in
order, components in `tf.nest.flatten` order. A writer gets one Example per element, with those
bytes under the feature `components`. Scalar strings are written as they are. A helper that other
callers give bytes keeps doing what it did for them. Where the result of `serialize_tensor` goes
anywhere else, it holds the vector of those parts, which `tf.io.parse_tensor(value, tf.string)`
gives back.

To read the data back, given the dataset's `element_spec` as `spec`:

    leaves = tf.nest.flatten(spec)

    def element(parts):
        parsed = [tf.io.parse_tensor(parts[i], leaf.dtype) for i, leaf in enumerate(leaves)]
        shaped = [tf.ensure_shape(part, leaf.shape) for part, leaf in zip(parsed, leaves)]
        return tf.nest.pack_sequence_as(spec, shaped)

    def from_bytes_list(values):
        return tf.data.Dataset.from_tensor_slices(list(values)).batch(len(leaves)).map(element)

    def from_file(path):
        features = {"components": tf.io.FixedLenFeature([len(leaves)], tf.string)}
        rows = tf.data.TFRecordDataset(path).map(lambda r: tf.io.parse_single_example(r, features))
        return rows.map(lambda row: element(row["components"]))

Safety: Safe, since the code always raised, but for that vector, which is a choice. There is no fix
for a dataset that is infinite, ragged or still made of windows.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.remedies import serialization
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.DATASET_AS_BYTES,
    detected_in="models/protos models/tensorflow",
    fixed_in="remedies/serialization",
)
def check(cx: Context) -> Problem | None:
    message = f"{cx.text()} wants bytes, but gets a tf.data.Dataset"
    return cx.problem(message, cx.rewrite(lambda w: serialization.dataset_as_bytes(w, cx.event)))
