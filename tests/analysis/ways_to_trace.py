"""Programs that hand callables to TensorFlow and Keras in every known way.

Each `at_NAME` is a probe: a function that returns its first argument. test_tracers.py defines them.
"""

HEADER = """\
import tempfile
import tensorflow as tf
from tensorflow import keras
K, layers, experimental = keras.backend, keras.layers, tf.data.experimental
X = tf.constant([[1.0, 2.0], [3.0, 4.0]])
data = tf.data.Dataset.range(4)
def fit(*stack, model=keras.Sequential, optimizer="sgd", **options):
    made = model([keras.Input((2,)), *stack, layers.Dense(2)])
    made.compile(optimizer, "mse", **options)
    made.fit(X, X, verbose=0)
"""

_CONTROL_FLOW = """
def true_branch():
    return at_cond(X)
def case_branch():
    return at_case(X)
def indexed_branch():
    return at_switch_case(X)
def below(i):
    return at_while_test(i) < 2
def advance(i):
    return [at_while_body(i) + 1]
def locked():
    return at_critical_section(X * 2)
def window(length, dtype):
    return at_window(tf.ones([length], dtype))
section = tf.CriticalSection()
@tf.function
def step(x):
    flag = x[0, 0] > 0
    tf.cond(flag, true_branch, lambda: at_cond_lambda(x))
    tf.case([(flag, case_branch)], default=lambda: at_case_default(x))
    tf.switch_case(tf.cast(flag, tf.int32), {0: indexed_branch}, lambda: at_switch_default(x))
    tf.while_loop(below, advance, [tf.constant(0)])
    tf.map_fn(at_map_fn, x)
    tf.vectorized_map(at_vectorized_map, x)
    tf.scan(at_scan, x)
    tf.foldl(at_foldl, x)
    tf.foldr(at_foldr, x)
    tf.ragged.map_flat_values(at_flat_values, tf.RaggedTensor.from_tensor(x))
    tf.sparse.map_values(at_sparse_values, tf.sparse.from_dense(x))
    tf.nest.map_structure(at_structure, [x])
    tf.nest.map_structure(at_structures, [x], [x])
    section.execute(locked)
    tf.signal.stft(x, 2, 1, window_fn=window)
step(X)
tf.map_fn(at_eager_map_fn, X)
tf.vectorized_map(at_eager_vectorized_map, X)
tf.ragged.map_flat_values(at_eager_flat_values, tf.RaggedTensor.from_tensor(X))
"""

_BACKEND = """
def chosen():
    return at_switch(X)
def cell(row, states):
    return at_rnn(row), states
@tf.function
def step(x):
    K.switch(K.sum(x) > 0, chosen, lambda: at_switch_lambda(x))
    K.rnn(cell, x[:, :, None], [x[:, :1]])
    K.map_fn(at_map_fn, x)
    K.foldl(at_foldl, x)
    K.foldr(at_foldr, x)
step(X)
"""

_GRADIENTS = """
@tf.custom_gradient
def doubled(x):
    def backward(upstream):
        return at_backward(upstream)
    return at_forward(x) * 2, backward
def halved(x):
    return x / 2, at_backward_outside
@tf.RegisterGradient("Probed" + str(id(X)))
def registered(op, upstream):
    return at_registered(upstream)
@tf.custom_gradient
def eager(x):
    return at_eager_forward(x) * 2, at_eager_backward
@tf.function
def step(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.custom_gradient(halved)(doubled(x))
        y = tf.recompute_grad(at_recomputed)(tf.grad_pass_through(at_passed_through)(y))
        with tf.compat.v1.get_default_graph().gradient_override_map({"Identity": "Probed" + str(id(X))}):
            z = tf.identity(x)
    return tape.gradient(y, x), tf.gradients(z, x)
step(X)
with tf.GradientTape() as tape:
    tape.watch(X)
    y = eager(X)
tape.gradient(y, X)
"""

_DATASETS = """
def rows(n):
    return tf.data.Dataset.from_tensors(at_rows(n))
def regroup(key, window):
    return window.map(at_window)
def read(shards):
    at_reader(tf.constant(0))
    return shards.flat_map(lambda shard: shard)
def reread(shards):
    at_loaded(tf.constant(0))
    return shards.flat_map(lambda shard: shard)
data.map(at_map).filter(lambda n: at_filter(n) > 0).take_while(lambda m: at_take_while(m) < 9)
data.flat_map(rows).map(at_after_flat_map)
data.reduce(tf.constant(0, tf.int64), at_reduce)
data.scan(0, lambda total, n: (total, at_scan(n)))
data.group_by_window(at_key, regroup, window_size_func=at_window_size).map(at_after_groups)
data.bucket_by_sequence_length(lambda n: tf.cast(at_length(n), tf.int32), [2], [2, 2])
data.rejection_resample(lambda n: tf.cast(at_class(n) % 2, tf.int32), [0.5, 0.5])
data.snapshot(tempfile.mkdtemp(), reader_func=read, shard_func=at_shard)
folder = tempfile.mkdtemp()
data.save(folder, shard_func=at_saved_shard)
tf.data.Dataset.load(folder, reader_func=reread)
tf.data.Dataset.map(data, at_unbound)
data.batch(2).sparse_batch(1, [2]).map(lambda batch: at_sparse(batch.values))
data.batch(2).rebatch(1).map(at_rebatched)
data.apply(lambda whole: whole.map(at_applied))
data.apply(experimental.map_and_batch(at_map_and_batch, 2)).map(at_after_map_and_batch)
data.apply(experimental.parallel_interleave(lambda n: rows(at_parallel(n)), 2))
data.apply(experimental.scan(0, lambda total, n: (total, at_old_scan(n))))
data.apply(experimental.take_while(lambda n: at_old_take_while(n) < 9))
data.apply(experimental.group_by_window(at_old_key, lambda key, window: window.map(at_old_window), 2))
data.apply(experimental.bucket_by_sequence_length(lambda n: tf.cast(at_old_length(n), tf.int32), [2], [2, 2]))
data.apply(experimental.rejection_resample(lambda n: tf.cast(at_old_class(n) % 2, tf.int32), [0.5, 0.5]))
data.apply(experimental.snapshot(tempfile.mkdtemp(), shard_func=at_old_shard))
reducer = experimental.Reducer(at_first, at_next, at_last)
data.apply(experimental.group_by_reducer(at_reducer_key, reducer))
experimental.save(data, tempfile.mkdtemp(), shard_func=at_old_saved_shard)
experimental.sample_from_datasets([data, data]).map(at_sampled)
experimental.choose_from_datasets([data, data], data.take(2)).map(at_chosen)
experimental.from_list([1, 2]).map(at_listed)
first, second = keras.utils.split_dataset(tf.data.Dataset.from_tensor_slices((X, X)), 0.5)
second.map(at_split)
list(tf.data.Dataset.from_generator(lambda: [at_generator(1)], tf.int64))
"""

_STRATEGIES = """
strategy = tf.distribute.get_strategy()
def replica(x):
    tf.distribute.get_replica_context().merge_call(merge, args=(x,))
    return at_run(x)
def merge(strategy, x):
    return at_merge(x)
def pipeline(context):
    at_pipeline(X)
    return data.map(at_distributed_map)
@tf.function
def step(x):
    strategy.run(replica, args=(x,))
step(X)
strategy.distribute_datasets_from_function(pipeline)
"""

_LAYER_OPTIONS = """
def penalty(weight):
    return tf.reduce_sum(at_regularizer(weight))
def activity(output):
    return tf.reduce_sum(at_activity(output))
class Bounded(keras.constraints.Constraint):
    def __call__(self, weight):
        return at_constraint_class(weight)
class Penalty(keras.regularizers.Regularizer):
    def __call__(self, weight):
        return tf.reduce_sum(at_regularizer_class(weight))
class Scale(layers.Layer):
    def build(self, shape):
        at_build(X)
        self.scale = self.add_weight(
            name="scale", shape=(), constraint=at_weight_constraint,
            regularizer=lambda weight: at_weight_regularizer(weight),
        )
    def call(self, x):
        tf.map_fn(at_map_in_call, x)
        tf.cond(x[0, 0] > 0, lambda: at_cond_in_call(x), lambda: x)
        return at_call(x) * self.scale
    def compute_mask(self, x, mask=None):
        at_compute_mask(x)
class Cell(layers.Layer):
    state_size = 1
    def call(self, x, states):
        return at_cell(x) + at_cell_state(states[0]), states
class Inner(layers.Layer):
    def call(self, x):
        return at_time_distributed(x)
fit(
    layers.Dense(2, at_positional, kernel_regularizer=penalty, activity_regularizer=activity),
    layers.Dense(2, activation=at_activation, kernel_constraint=at_constraint, bias_constraint=Bounded()),
    layers.Dense(2, bias_regularizer=Penalty(), kernel_initializer=lambda shape, dtype=None: at_initializer(tf.ones(shape))),
    layers.Activation(at_activation_layer),
    layers.Lambda(at_lambda, mask=lambda x, mask: [at_lambda_mask(x), None][1]),
    Scale(),
    layers.Reshape((2, 1)),
    layers.Conv1D(1, 1, activation=at_convolution),
    layers.TimeDistributed(Inner()),
    layers.GRU(1, activation=at_gate, recurrent_activation=at_recurrent, return_sequences=True),
    layers.RNN(Cell()),
)
words = layers.TextVectorization(standardize=at_standardize, split=lambda s: tf.strings.split(at_split(s)), vocabulary=["a"])
tf.data.Dataset.from_tensor_slices(["a"]).map(words)
data.batch(2).map(keras.Sequential([layers.Lambda(at_first_layer), layers.Lambda(at_last_layer)]))
layers.TextVectorization(standardize=at_adapted).adapt(["a b"])
"""

_TRAINING = """
class Hooked(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        tf.map_fn(at_map_in_step, y_pred)
        return tf.reduce_sum(at_compute_loss(y_pred))
    def compute_metrics(self, x, y, y_pred, sample_weight=None):
        at_compute_metrics(y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)
class Descent(keras.optimizers.SGD):
    def update_step(self, gradient, variable, *rate):
        variable.assign_sub(at_update_step(gradient))
class Total(keras.metrics.Mean):
    def update_state(self, y, out, sample_weight=None):
        super().update_state(at_update_state(out))
    def result(self):
        return at_result(super().result())
    def reset_state(self):
        at_reset_state(X)
class Decay(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 / tf.cast(at_schedule(step) + 1, tf.float32)
def rate():
    return at_rate(tf.constant(0.1))
fit(model=Hooked, optimizer=Descent(rate), metrics=[Total(), keras.metrics.MeanMetricWrapper(at_wrapped)])
fit(optimizer=keras.optimizers.SGD(Decay()))
weight = tf.Variable([1.0], constraint=at_variable_constraint)
class Manual(keras.optimizers.SGD):
    def update_step(self, gradient, variable, *rate):
        variable.assign_sub(at_manual_step(gradient))
manual = Manual()
@tf.function
def step():
    manual.apply_gradients([(tf.ones([1]), weight)])
step()
"""

_KERAS_3 = """
def chosen():
    return at_cond(X)
def below(i):
    return at_while_test(i) < 2
def advance(i):
    return (at_while_body(i) + 1,)
def carry(state, row):
    return state, at_scan(row)
class Twice(keras.Operation):
    def call(self, x):
        return at_operation(x)
@keras.ops.custom_gradient
def doubled(x):
    def backward(upstream):
        return at_backward(upstream)
    return at_forward(x) * 2, backward
@tf.function
def step(x):
    keras.ops.cond(x[0, 0] > 0, chosen, lambda: at_cond_lambda(x))
    keras.ops.while_loop(below, advance, (0,))
    keras.ops.fori_loop(0, 2, lambda i, value: at_fori(value), x)
    keras.ops.scan(carry, x[0], x)
    keras.ops.associative_scan(at_associative, x)
    keras.ops.map(at_map, x)
    keras.ops.vectorized_map(at_vectorized_map, x)
    keras.ops.switch(tf.cast(x[0, 0], tf.int32), [at_switch, at_other], x)
    keras.tree.map_structure(at_tree, [x])
    keras.ops.grad(lambda v: tf.reduce_sum(at_grad(v)))(x)
    keras.ops.jvp(at_jvp, (x,), (x,))
    keras.remat(at_remat)(x)
    Twice()(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = doubled(x)
    tape.gradient(y, x)
step(X)
keras.ops.map(at_eager_map, X)
keras.ops.vectorized_map(at_eager_vectorized_map, X)
data.batch(2).map(layers.Pipeline([layers.Lambda(at_pipeline)]))
data.batch(2).map(layers.Pipeline([layers.Activation(at_pipeline_activation)]))
archive = keras.export.ExportArchive()
archive.add_endpoint("serve", at_endpoint, [tf.TensorSpec([2])])
archive.write_out(tempfile.mkdtemp(), verbose=False)
"""

_KERAS_2 = """
class Legacy(keras.optimizers.legacy.Adagrad):
    def _create_slots(self, variables):
        at_create_slots(X)
        super()._create_slots(variables)
    def _prepare_local(self, device, dtype, state):
        at_prepare_local(X)
        super()._prepare_local(device, dtype, state)
    def _resource_apply_dense(self, gradient, variable, apply_state=None):
        return variable.assign_sub(at_dense(gradient))
    def _resource_apply_sparse(self, gradient, variable, indices, apply_state=None):
        return self._resource_scatter_add(variable, indices, at_sparse(gradient))
def rate():
    return at_rate(tf.constant(0.1))
fit(optimizer=Legacy(rate, gradient_transformers=[at_transformer]))
table, sparse = tf.Variable([1.0, 2.0]), Legacy()
@tf.function
def sparse_step():
    sparse.apply_gradients([(tf.IndexedSlices(X[0], tf.constant([0, 1])), table)])
sparse_step()
weight, optimizer = tf.Variable([1.0]), keras.optimizers.SGD()
def in_training():
    return at_train_phase(X)
def in_testing():
    return at_test_phase(X)
def loss():
    return at_minimize(weight * 2)
@tf.function
def step():
    optimizer.minimize(loss, [weight])
    K.in_train_phase(in_training, X, training=True)
    K.in_test_phase(in_testing, X, training=False)
step()
class Regularized(layers.Layer):
    def build(self, shape):
        self.add_loss(lambda: tf.reduce_sum(at_added_loss(weight)))
fit(Regularized())
"""

ON_BOTH = {
    "control flow": _CONTROL_FLOW,
    "backend": _BACKEND,
    "gradients": _GRADIENTS,
    "datasets": _DATASETS,
    "strategies": _STRATEGIES,
    "layer options": _LAYER_OPTIONS,
    "training": _TRAINING,
}
PROGRAMS = {2: ON_BOTH | {"Keras 2": _KERAS_2}, 3: ON_BOTH | {"Keras 3": _KERAS_3}}
