"""The helper functions that generated code may bring into a user's module."""


def helper_text(name: str, serialized: bool) -> str:
    """An anonymous table is freed with its last user, but no dataset that has one is serialized."""
    text = HELPERS[name].strip("\n")
    return text.replace(", experimental_is_anonymous=True", "") if serialized else text


_READ_TABLE = """
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    with tf.init_scope():
        keys = tf.constant(list(mapping), key.dtype)
        values = tf.constant(list(mapping.values()), dtype)
        pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(mapping)))
        table = tf.lookup.StaticHashTable(pairs, -1, experimental_is_anonymous=True)
    index = table.lookup(key)
    tf.debugging.Assert(tf.reduce_all(index >= 0), ["KeyError:", key])
    return tf.gather(values, index)
"""

_SEGMENT_EXTREME = '''
def _segment_{name}(values, ids, count):
    """Do tf.math.unsorted_segment_{name}, which alone loses NaN and {infinity}."""
    found = tf.math.unsorted_segment_{name}(values, ids, count)
    nans = tf.where(tf.math.is_nan(values), values, 0)
    is_number = tf.cast(values != float("{infinity}"), tf.int32)
    has_number = tf.math.unsorted_segment_sum(is_number, ids, count) > 0
    found = tf.where(has_number, found, float("{infinity}"))
    return found + tf.math.unsorted_segment_sum(nans, ids, count)
'''

HELPERS = {
    "_search_table": '''
def _search_table(table, key):
    """Do `table.lookup(key)` with ops that XLA compiles."""
    with tf.init_scope():
        keys, values = table.export()
        order = tf.argsort(keys)
        keys, values = tf.gather(keys, order), tf.gather(values, order)
    index = tf.searchsorted(keys[:-1], tf.reshape(key, [-1]))
    index = tf.reshape(index, tf.shape(key))
    is_found = tf.gather(keys, index) == key
    return tf.where(is_found, tf.gather(values, index), table.default_value)
''',
    "_contains": '''
def _contains(items, key):
    """Test `key in items` for a tensor, with a table built once per trace."""
    if len(items) == 0:
        return tf.zeros_like(key, tf.bool)
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    with tf.init_scope():
        keys = tf.constant(list(items), key.dtype)
        pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.ones(len(items), tf.int32))
        table = tf.lookup.StaticHashTable(pairs, 0, experimental_is_anonymous=True)
    return table.lookup(key) > 0
''',
    "_lookup": '''
def _lookup(mapping, key, dtype=None):
    """Read `mapping[key]` for a tensor, with a table built once per trace."""'''
    + _READ_TABLE,
    "_lookup_item": '''
def _lookup_item(mapping, key, dtype=None):
    """Read `mapping[key]` for a tensor. An empty dict fails only if it is read."""
    if not mapping:
        tf.debugging.Assert(tf.size(key) == 0, ["KeyError:", key])
        return tf.zeros_like(key, tf.int32 if dtype is None else dtype)'''
    + _READ_TABLE,
    "_lookup_or": '''
def _lookup_or(mapping, key, default, dtype=None):
    """Read `mapping.get(key, default)` for a tensor, with one table per trace."""
    if not mapping:
        return tf.fill(tf.shape(key), tf.constant(default, dtype))
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    with tf.init_scope():
        keys = tf.constant(list(mapping), key.dtype)
        values = tf.constant([default, *mapping.values()], dtype)
        pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(mapping)) + 1)
        table = tf.lookup.StaticHashTable(pairs, 0, experimental_is_anonymous=True)
    return tf.gather(values, table.lookup(key))
''',
    "_is_in": '''
def _is_in(items, key):
    """Test `key in items` for a tensor, with a table if one can hold its dtype."""
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    if len(items) == 0 or key.dtype not in (tf.int64, tf.string):
        keys = tf.constant(list(items), key.dtype)
        return tf.reduce_any(tf.equal(key[..., None], keys), -1)
    with tf.init_scope():
        keys = tf.constant(list(items), key.dtype)
        pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.ones(len(items), tf.int32))
        table = tf.lookup.StaticHashTable(pairs, 0, experimental_is_anonymous=True)
    return table.lookup(key) > 0
''',
    "_find": '''
def _find(mapping, key, required=False):
    """Find a tensor's place among the keys, with a table if one can hold its dtype."""
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    n = len(mapping)
    if mapping and key.dtype in (tf.int64, tf.string):
        with tf.init_scope():
            keys = tf.constant(list(mapping), key.dtype)
            pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.range(n))
            table = tf.lookup.StaticHashTable(pairs, n, experimental_is_anonymous=True)
        index = table.lookup(key)
    else:
        differs = tf.not_equal(key[..., None], tf.constant(list(mapping), key.dtype))
        index = tf.reduce_sum(tf.math.cumprod(tf.cast(differs, tf.int32), -1), -1)
    if required:
        tf.debugging.Assert(tf.reduce_all(index < n), ["KeyError:", key])
    return index
''',
    "_has_row": '''
def _has_row(rows, row):
    """Test `row in rows` for a vector of integers."""
    rows = tf.reshape(tf.constant(list(rows), tf.int64), [len(rows), tf.size(row)])
    return tf.reduce_any(tf.reduce_all(tf.equal(rows, tf.cast(row, tf.int64)), -1))
''',
    "_matches": '''
def _matches(items, key):
    """Compare a tensor with each of `items`, along a new last axis."""
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    return tf.equal(key[..., None], tf.constant(list(items), key.dtype))
''',
    "_index": '''
def _index(items, key):
    """Find the first position of a tensor in `items`, and fail if it is missing."""
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    matches = tf.equal(key[..., None], tf.constant(list(items), key.dtype))
    tf.debugging.Assert(tf.reduce_all(tf.reduce_any(matches, -1)), ["not found:", key])
    return tf.argmax(tf.cast(matches, tf.int32), -1, tf.int32)
''',
    "_index_or_end": '''
def _index_or_end(items, key):
    """Find the position of a tensor in `items`, or `len(items)` if it is missing."""
    if key.dtype.is_integer:
        key = tf.cast(key, tf.int64)
    differs = tf.not_equal(key[..., None], tf.constant(list(items), key.dtype))
    return tf.reduce_sum(tf.math.cumprod(tf.cast(differs, tf.int32), -1), -1)
''',
    "_serialize_dataset": '''
def _serialize_dataset(dataset):
    """Serialize a vector that holds the bytes of each component of each element."""
    parts = [part for element in dataset for part in tf.nest.flatten(element)]
    serialized = [tf.io.serialize_tensor(part).numpy() for part in parts]
    return tf.io.serialize_tensor(tf.constant(serialized, tf.string))
''',
    "_with_items": '''
def _with_items(tensor, select, value):
    """Return a copy of `tensor` with `value` in the items that `select` picks."""
    places = select(tf.reshape(tf.range(tf.size(tensor)), tf.shape(tensor)))
    values = tf.broadcast_to(value, tf.shape(places))
    flat = tf.tensor_scatter_nd_update(
        tf.reshape(tensor, [-1]), tf.reshape(places, [-1, 1]), tf.reshape(values, [-1])
    )
    return tf.reshape(flat, tf.shape(tensor))
''',
    "_merge_rows": '''
def _merge_rows(tensor):
    """Merge the first two axes, as concatenating the rows does."""
    merged = tf.reshape(tensor, tf.concat([[-1], tf.shape(tensor)[2:]], 0))
    return tf.ensure_shape(merged, [None] + tensor.shape[2:])
''',
    "_map_rows": '''
def _map_rows(function, rows):
    """Apply tf.map_fn, with the dtype of the result found by tracing `function`."""
    row = tf.nest.map_structure(lambda t: tf.TensorSpec(t.shape[1:], t.dtype), rows)
    dtype = tf.function(function).get_concrete_function(row).structured_outputs.dtype
    return tf.map_fn(function, rows, fn_output_signature=dtype)
''',
    "_rsplit": '''
def _rsplit(text, separator, maxsplit):
    """Split a string tensor from the right, as str.rsplit does."""
    pieces = tf.strings.split(text, separator)
    cut = tf.maximum(tf.size(pieces) - maxsplit, 1)
    head = tf.strings.reduce_join(pieces[:cut], separator=separator)
    return tf.concat([[head], pieces[cut:]], 0)
''',
    "_partition": '''
def _partition(text, separator):
    """Cut a string tensor at the first separator, as str.partition does."""
    pieces = tf.strings.split(text, separator, maxsplit=1)
    found = tf.stack([pieces[0], separator, pieces[-1]])
    return tf.where(tf.size(pieces) > 1, found, tf.pad([text], [[0, 2]]))
''',
    "_join_path": '''
def _join_path(path, *parts):
    """Join string tensors as os.path.join does."""
    for part in parts:
        folder = tf.where(tf.strings.regex_full_match(path, "(?s)|.*/"), path, path + "/")
        path = tf.where(tf.strings.substr(part, 0, 1) == "/", part, folder + part)
    return path
''',
    "_corrcoef": '''
def _corrcoef(x, y):
    """Return the matrix of correlations of two vectors."""
    pair = tf.stack([x - tf.reduce_mean(x), y - tf.reduce_mean(y)])
    units = pair / tf.norm(pair, axis=1, keepdims=True)
    return tf.matmul(units, units, transpose_b=True)
''',
    "_place_of": '''
def _place_of(find, values, axis=0):
    """Apply tf.argmax or tf.argmin, with the first NaN winning as it does in NumPy."""
    nans = tf.not_equal(values, values)
    return tf.where(tf.reduce_any(nans, axis), tf.argmax(nans, axis), find(values, axis))
''',
    "_nonempty": '''
def _nonempty(values, axis=None):
    """Return `values`, and fail as NumPy does if there is nothing to reduce."""
    count = tf.size(values) if axis is None else tf.shape(values)[axis]
    tf.debugging.Assert(count > 0, ["cannot reduce an empty array"])
    return values
''',
    "_widened": '''
def _widened(reduce, values, **options):
    """Reduce a tensor, with float16 added up in float32 as it is in NumPy."""
    if values.dtype != tf.float16:
        return reduce(values, **options)
    return tf.cast(reduce(tf.cast(values, tf.float32), **options), tf.float16)
''',
    "_isclose": '''
def _isclose(x, y, rtol=1e-5, atol=1e-8):
    """Compare within a tolerance. An infinity is close only to itself."""
    is_near = tf.abs(x - y) <= atol + rtol * tf.abs(y)
    return (is_near & tf.math.is_finite(y)) | tf.equal(x, y)
''',
    "_quantile": '''
def _quantile(values, fraction, axis):
    """Take a quantile along an axis, interpolating between neighbours as NumPy does."""
    ordered = tf.sort(values, axis)
    place = fraction * tf.cast(tf.shape(values)[axis] - 1, values.dtype)
    lower = tf.gather(ordered, tf.cast(tf.floor(place), tf.int32), axis=axis)
    upper = tf.gather(ordered, tf.cast(tf.math.ceil(place), tf.int32), axis=axis)
    return lower + (upper - lower) * (place - tf.floor(place))
''',
    "_mean": '''
def _mean(values, **options):
    """Average as NumPy does: integers in float64, and float16 in float32."""
    if values.dtype == tf.float16:
        mean = tf.reduce_mean(tf.cast(values, tf.float32), **options)
        return tf.cast(mean, tf.float16)
    if values.dtype.is_integer or values.dtype.is_bool:
        values = tf.cast(values, tf.float64)
    return tf.reduce_mean(values, **options)
''',
    "_slices": '''
def _slices(values, starts, ends):
    """Join each `values[start:end]`, and give each row the number of its slice."""
    size = tf.shape(values, tf.int64)[0]
    bounds = tf.cast(tf.stack([starts, ends]), tf.int64)
    bounds = tf.clip_by_value(tf.where(bounds < 0, bounds + size, bounds), 0, size)
    sizes = tf.maximum(bounds[1] - bounds[0], 0)
    totals, places = tf.cumsum(sizes), tf.range(tf.reduce_sum(sizes))
    ids = tf.searchsorted(totals, places, "right", tf.int64)
    return tf.gather(values, places + tf.gather(bounds[1] - totals, ids)), ids
''',
    "_segment_mean": '''
def _segment_mean(values, ids, count):
    """Average each segment in float64. An empty one gives NaN."""
    values = tf.cast(values, tf.float64)
    totals = tf.math.unsorted_segment_sum(values, ids, count)
    return totals / tf.math.unsorted_segment_sum(tf.ones_like(values), ids, count)
''',
    "_segment_max": _SEGMENT_EXTREME.format(name="max", infinity="-inf"),
    "_segment_min": _SEGMENT_EXTREME.format(name="min", infinity="inf"),
    "_dot": '''
def _dot(a, b):
    """Multiply as np.dot does, whatever the ranks are."""
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    if a.shape.rank == 0 or b.shape.rank == 0:
        return a * b
    return tf.tensordot(a, b, [[-1], [-1 if b.shape.rank == 1 else -2]])
''',
    "_matmul": '''
def _matmul(a, b):
    """Multiply as np.matmul does, whatever the ranks are."""
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    if b.shape.rank == 1:
        return tf.tensordot(a, b, 1)
    return tf.matmul(a[None], b)[..., 0, :] if a.shape.rank == 1 else tf.matmul(a, b)
''',
    "_tile": '''
def _tile(tensor, counts):
    """Tile as np.tile does, with axes or counts added at the front to match."""
    counts = tf.reshape(tf.cast(counts, tf.int32), [-1])
    missing = tf.size(counts) - tf.rank(tensor)
    shape = tf.pad(tf.shape(tensor), [[tf.maximum(missing, 0), 0]], constant_values=1)
    counts = tf.pad(counts, [[tf.maximum(-missing, 0), 0]], constant_values=1)
    return tf.tile(tf.reshape(tensor, shape), counts)
''',
    "_move_axis": '''
def _move_axis(tensor, source, destination):
    """Move one axis to another place, as np.moveaxis does."""
    axes = tf.range(tf.rank(tensor))
    source, destination = axes[source], axes[destination]
    rest = tf.concat([axes[:source], axes[source + 1 :]], 0)
    order = tf.concat([rest[:destination], [source], rest[destination:]], 0)
    return tf.transpose(tensor, order)
''',
    "_swap_axes": '''
def _swap_axes(tensor, first, second):
    """Exchange two axes, as np.swapaxes does."""
    axes = tf.range(tf.rank(tensor))
    first, second = axes[first], axes[second]
    order = tf.where(axes == first, second, tf.where(axes == second, first, axes))
    return tf.transpose(tensor, order)
''',
    "_take": '''
def _take(tensor, indices, axis=0, batch_dims=0):
    """Gather as NumPy does, where a negative index counts from the end."""
    indices = tf.cast(indices, tf.int32)
    indices = tf.where(indices < 0, indices + tf.shape(tensor)[axis], indices)
    return tf.gather(tensor, indices, axis=axis, batch_dims=batch_dims)
''',
    "_items_at": '''
def _items_at(tensor, index):
    """Read `tensor[index]` as NumPy does, for numbers and index arrays."""
    index = [tf.cast(part, tf.int32) for part in index]
    places = tf.stack([part + tf.zeros_like(sum(index)) for part in index], -1)
    places = tf.where(places < 0, places + tf.shape(tensor)[: len(index)], places)
    return tf.gather_nd(tensor, places)
''',
    "_set": '''
def _set(tensor, index, value):
    """Return a copy of `tensor` after NumPy's `tensor[index] = value`."""
    index = [tf.cast(part, tf.int32) for part in index]
    places = tf.stack([part + tf.zeros_like(sum(index)) for part in index], -1)
    places = tf.where(places < 0, places + tf.shape(tensor)[: len(index)], places)
    shape = tf.concat([[1], tf.shape(places)[:-1], tf.shape(tensor)[len(index) :]], 0)
    values = tf.broadcast_to(tf.convert_to_tensor(value, tensor.dtype), shape)
    return tf.tensor_scatter_nd_update(tensor, places[None], values)
''',
    "_max": '''
def _max(first, second):
    """Choose as Python's max() does: a tie or a NaN keeps the first."""
    return tf.where(second > first, second, first)
''',
    "_min": '''
def _min(first, second):
    """Choose as Python's min() does: a tie or a NaN keeps the first."""
    return tf.where(second < first, second, first)
''',
    "_beta": '''
def _beta(a, b, shape=(), dtype=tf.float32):
    """Draw from a beta distribution, by way of two gamma draws."""
    first = tf.random.gamma(shape, a, dtype=dtype)
    second = tf.random.gamma(shape, b, dtype=dtype)
    return 1 / (1 + second / first)
''',
    "_weighted_index": '''
def _weighted_index(weights, shape=()):
    """Draw positions, each as often as its weight says."""
    shape = tf.convert_to_tensor(shape, tf.int32)
    logits = tf.math.log([weights])
    drawn = tf.random.categorical(logits, tf.reduce_prod(shape), tf.int32)
    return tf.reshape(drawn, shape)
''',
    "_predict": '''
_PREDICT_GRAPHS = weakref.WeakKeyDictionary()


def _predict(model, batch):
    """Do `model.predict` for one batch, without the pipeline that each call builds."""
    if model not in _PREDICT_GRAPHS:
        _PREDICT_GRAPHS[model] = tf.function(
            lambda model, batch: model(batch, training=False), reduce_retracing=True
        )

    def to_numpy(output):
        if not isinstance(output, tf.Tensor):
            return output
        return output.numpy() if output.ndim else output[None].numpy().item()

    return tf.nest.map_structure(to_numpy, _PREDICT_GRAPHS[model](model, batch))
''',
    "_dirname": '''
def _dirname(path):
    """Take the folder of a string tensor, as os.path.dirname does."""
    return tf.strings.regex_replace(path, "(?s)^(/+)[^/]*$|/*[^/]*$", r"\\1")
''',
    "_splitext": '''
def _splitext(path):
    """Cut the extension off a string tensor, as os.path.splitext does."""
    pattern = "(?s)^((?:.*/)?[.]*[^./][^/]*?)([.][^./]*)?$"
    stem = tf.strings.regex_replace(path, pattern, r"\\1")
    return stem, tf.strings.regex_replace(path, pattern + "|^.*$", r"\\2")
''',
    "_cells_by_column": '''
def _cells_by_column(grid):
    """Stack the cells of the first two axes, one column after another."""
    grid = tf.transpose(grid, tf.concat([[1, 0], tf.range(2, tf.rank(grid))], 0))
    cells = tf.reshape(grid, tf.concat([[-1], tf.shape(grid)[2:]], 0))
    return tf.ensure_shape(cells, [None] + grid.shape[2:])
''',
}
