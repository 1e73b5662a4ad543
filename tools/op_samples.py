"""The arguments that ops are tried with. A function that needs one which is not here is not called."""

import inspect
import itertools

import numpy as np
import tensorflow as tf


def ramp(*shape, dtype="float32"):
    """Distinct floats between 0 and 1, or small integers."""
    count = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    is_whole = dtype.startswith(("int", "uint", "bool"))
    return tf.constant(
        (count % 2 + (dtype != "bool") if is_whole else count / (count.max() + 1)).astype(dtype)
    )


def ints(values, dtype="int32"):
    return tf.constant(values, dtype)


def _values():
    square = tf.constant([[0.9, 0.1, 0.2], [0.1, 0.8, 0.3], [0.2, 0.3, 0.7]])
    pixels = ramp(4, 4, 3, dtype="uint8")
    return {
        "tf": tf, "ramp": ramp, "ints": ints,
        "square": square, "x": ramp(2, 3), "row": ramp(3), "one": ramp(), "cube": ramp(2, 4, 3),
        "images": ramp(2, 4, 4, 3), "volumes": ramp(2, 4, 4, 4, 3), "pixels": pixels,
        "whole": ramp(3, 3, dtype="int32"), "ids": ints([0, 1, 1]), "mask": square > 0.25,
        "waves": ramp(2, 4, 4, dtype="complex64"), "texts": tf.constant(["12", "34"]),
        "text": tf.constant("1234"), "sparse": tf.sparse.from_dense(square),
        "sparse_ids": tf.sparse.from_dense(ramp(3, 3, dtype="int64")),
        "ragged": tf.ragged.constant([[0.5], [0.25, 0.75]]),
        "boxes": tf.constant([[0.0, 0.0, 0.5, 0.5], [0.1, 0.1, 1.0, 1.0]]),
        "png": tf.io.encode_png(pixels), "jpeg": tf.io.encode_jpeg(pixels),
        "bmp": tf.constant(b"BM:\0\0\0\0\0\0\x006\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0" + bytes(28)),
        "variable": tf.Variable(ramp(2, 3)),
        "feature": {"a": tf.io.FixedLenFeature([], tf.int64, 0)},
    }  # fmt: skip


VALUES = _values()
# What a parameter that has no entry below is given.
DATA = "square, x, row, one, cube, images, volumes, whole, ids, mask, waves, texts, text, sparse, ragged, [0.5, 0.25], 2, 0.5"
# Parameters that share a line take the same values. The first value that works is the usual one.
_BY_PARAMETER = {
    "axis axis1 seq_axis start_axis source": "0, 1, -1", "axis2 destination": "1, 0",
    "axes perm pattern dims": "[0], [1, 0], [0, 1], [2, 1, 0], [3], 1",
    "shape newshape new_shape target_shape output_shape dense_shape": "[3, 3], [9], [2], [1, 3, 3]",
    "size sizes": "[2, 2], 2, [1, 2, 2, 1]",
    "k n N M m num num_rows num_columns num_samples num_classes depth nbins bins decimals kth shift "
    "offset repeats rep reps num_segments num_buckets num_split num_partitions num_or_size_splits "
    "indices_or_sections maxlen minlength maxlength block_size max_output_size num_sampled length "
    "units filters input_dim output_dim num_heads key_dim groups num_tokens num_bins height width "
    "target_height target_width height_factor width_factor upscale_factor downscale_factor "
    "frame_length frame_step sequence_length sequence_stride fft_length window_length ngram_width "
    "max_delta_steps order ord channels output_size len": "2, 3, 1, 4, [2, 2]",
    "offset_height offset_width pos start begin low": "0, 1", "stop limit high": "3, 4",
    "ksize pool_size window_shape kernel_size": "2, [2, 2], [2, 2, 2], [1, 2, 2, 1]",
    "strides stride dilations dilation_rate rates": "1, [1, 1], [1, 1, 1, 1], [1, 1, 1, 1, 1]",
    "padding": "'SAME', 'VALID', 'same', 'valid', 1, [1, 1]", "cropping": "1, [1, 1]",
    "data_format": "'NHWC', 'channels_last', 'channels_first'",
    "paddings pad_width crops": "[[1, 1], [1, 1]], [[0, 0], [0, 0]]", "multiples": "[2, 2], [2]",
    "rate level p q alpha beta epsilon eps delta max_delta lower factor scale threshold stddev "
    "fill_value clip_norm central_fraction momentum lam minval min_value x_min a_min mean": "0.5, 1",
    "upper maxval max_value x_max a_max": "2.0, 3",
    "seed": "1, [1, 2]", "dtype out_type output_type out_idx index_type output_dtype": "'float32', 'int32', 'float64', 'int64', tf.int32, tf.int64",
    "indices segment_ids ids targets": "ids, ints([[0], [1], [2]]), ints([0, 1])",
    "condition mask": "mask, ints([1, 0, 1]) > 0",
    "xs tensors arrays tup t_list": "[square, square], [square] * 3, [row, row], [texts, texts]",
    "inputs values": "square, row, cube, images, volumes, whole, texts, [square, square], [square] * 3, [texts, texts]",
    "sp_input sp_a sp_b": "sparse, sparse_ids, square", "sp_inputs": "[sparse, sparse], [sparse_ids, sparse_ids]",
    "kernel filter depthwise_kernel depthwise_filter": "ramp(2, 2, 3, 3), ramp(2, 3, 3), ramp(2, 2, 2, 3, 3)",
    "pointwise_kernel pointwise_filter": "ramp(1, 1, 9, 2)",
    "contents": "png, jpeg", "equation subscripts": "'ij,jk->ik',",
    "input_encoding output_encoding": "'UTF-8',", "sep separator rewrite": "'1', '2'",
}  # fmt: skip
BY_PARAMETER = {
    name: eval(f"[{values}]", VALUES)
    for names, values in _BY_PARAMETER.items()
    for name in names.split()
}
DATA = eval(f"[{DATA}]", VALUES)

# The arguments of the functions for which no choice among those above will do.
_CALLS = {
    "as_dtype": "'float32'", "dynamic_stitch": "[ids, ids], [square, square]", "shape_n identity_n tf.tuple": "[x, x]", "assert_greater": "x + 1, x", "assert_less": "x, x + 1", "assert_rank": "x, 2",
    "batch_to_space": "ramp(4, 2, 2, 1), [2, 2], [[0, 0], [0, 0]]", "bitcast": "x, 'int32'",
    "space_to_batch space_to_batch_nd": "images, [2, 2], [[0, 0], [0, 0]]",
    "broadcast_static_shape": "x.shape, x.shape", "histogram_fixed_width histogram_fixed_width_bins": "x, [0.0, 1.0]",
    "extract_volume_patches": "volumes, [1] * 5, [1] * 5, 'SAME'", "parallel_stack": "[x, x]",
    "make_ndarray": "tf.make_tensor_proto(1)", "random_index_shuffle": "ids, ints([1, 2, 3]), 5",
    "tf.reverse": "x, [0]", "reverse_sequence": "square, ids, 1", "tf.slice ops.slice strided_slice": "x, [0, 0], [1, 2]",
    "approx_min_k approx_max_k approx_top_k": "tf.cast(x, 'bfloat16'), 2", "invert_permutation": "ints([1, 0])",
    "tf.polyval": "[one, one], x", "sobol_sample": "2, 3", "bias_add": "x, row",
    "all_candidate_sampler": "ints([[0]], 'int64'), 1, 2, True",
    "learned_unigram_candidate_sampler log_uniform_candidate_sampler uniform_candidate_sampler": "ints([[0]], 'int64'), 1, 2, True, 4",
    "compute_accidental_hits": "ints([[0]], 'int64'), ints([0], 'int64'), 1",
    "atrous_conv2d": "images, ramp(2, 2, 3, 3), 2, 'SAME'",
    "atrous_conv2d_transpose": "images, ramp(2, 2, 3, 3), [2, 4, 4, 3], 2, 'SAME'",
    "collapse_repeated": "whole, ints([3, 3, 2])", "ctc_label_dense_to_sparse": "whole, ints([3, 3, 2])",
    "tf.nn.conv1d": "cube, ramp(2, 3, 3), 1, 'SAME'", "tf.nn.conv2d": "images, ramp(2, 2, 3, 3), 1, 'SAME'",
    "tf.nn.conv3d": "volumes, ramp(2, 2, 2, 3, 3), [1] * 5, 'SAME'", "convolution": "images, ramp(2, 2, 3, 3)",
    "conv1d_transpose": "cube, ramp(1, 3, 3), [2, 4, 3], 1",
    "tf.nn.conv2d_transpose tf.nn.conv_transpose": "images, ramp(1, 1, 3, 3), [2, 4, 4, 3], 1",
    "backend.conv2d_transpose": "images, ramp(1, 1, 3, 3), [2, 4, 4, 3]",
    "conv3d_transpose": "volumes, ramp(1, 1, 1, 3, 3), [2, 4, 4, 4, 3], 1",
    "ctc_beam_search_decoder ctc_greedy_decoder": "cube, ints([2, 2, 2, 2])",
    "tf.nn.ctc_loss": "ints([[1]] * 4), cube, ints([1] * 4), ints([2] * 4)",
    "ops.ctc_loss": "ints([[1]] * 2), cube, ints([1] * 2), ints([4] * 2)", "ctc": "ints([[1]] * 2), cube",
    "ctc_batch_cost": "ints([[1]] * 2), cube, ints([[4]] * 2), ints([[1]] * 2)", "ctc_decode": "cube, ints([4, 4])",
    "depth_to_space": "ramp(2, 2, 2, 4), 2",
    "depthwise_conv2d_backprop_filter": "images, [1, 1, 3, 1], images, [1] * 4, 'SAME'",
    "depthwise_conv2d_backprop_input": "[2, 4, 4, 3], ramp(1, 1, 3, 1), images, [1] * 4, 'SAME'",
    "dilation2d erosion2d": "images, ramp(2, 2, 3), [1] * 4, 'SAME', 'NHWC', [1] * 4",
    "embedding_lookup_sparse safe_embedding_lookup_sparse": "square, sparse_ids, None",
    "fractional_avg_pool fractional_max_pool": "images, [1.0, 1.5, 1.5, 1.0]",
    "log_poisson_loss sigmoid_cross_entropy_with_logits": "x, x", "tf.nn.pool": "images, [2, 2], 'MAX'",
    "nce_loss sampled_softmax_loss": "square, row, ints([[0], [1]], 'int64'), x, 2, 3",
    "sparse_softmax_cross_entropy_with_logits sparse_categorical_crossentropy sparse_categorical_focal_crossentropy "
    "sparse_top_k_categorical_accuracy": "ids, square",
    "band_part": "square, 0, 1", "eigh_tridiagonal": "row, row[1:]",
    "adjust_contrast adjust_saturation": "images, 0.5", "adjust_jpeg_quality": "pixels, 50",
    "random_jpeg_quality": "pixels, 50, 60", "stateless_random_jpeg_quality": "pixels, 50, 60, [1, 2]",
    "stateless_random_saturation": "images, 0.5, 1.0, [1, 2]", "encode_jpeg encode_png": "pixels",
    "combined_non_max_suppression": "boxes[None, :, None], x[None], 2, 2",
    "crop_and_resize": "images, boxes, ints([0, 1]), [2, 2]", "decode_and_crop_jpeg": "jpeg, [0, 0, 2, 2]",
    "decode_bmp": "bmp", "draw_bounding_boxes": "images, tf.stack([boxes, boxes]), boxes",
    "extract_glimpse": "images, [2, 2], ramp(2, 2)", "grayscale_to_rgb": "images[..., :1]",
    "tf.image.extract_patches": "images, [1, 2, 2, 1], [1] * 4, [1] * 4, 'SAME'",
    "non_max_suppression non_max_suppression_padded non_max_suppression_with_scores": "boxes, ramp(2), 2",
    "non_max_suppression_overlaps": "square, row, 2", "sample_distorted_bounding_box": "[4, 4, 3], boxes[None]",
    "stateless_sample_distorted_bounding_box": "[4, 4, 3], boxes[None], [1, 2]",
    "ssim": "ramp(2, 11, 11, 1), ramp(2, 11, 11, 1), 1.0",
    "mdct": "ramp(2, 16), 8", "inverse_mdct": "ramp(2, 3, 4)",
    "strings.format": "'{}', [x]", "regex_full_match": "texts, '1'", "regex_replace": "texts, '1', '2'",
    "to_hash_bucket_strong": "texts, 3, [1, 2]", "ragged.cross ragged.cross_hashed": "[texts[:, None]] * 2",
    "create_rng_state": "1, 'philox'", "fold_in": "ints([1, 2]), 1", "sparse.bincount sets.size": "sparse_ids",
    "sparse.mask": "tf.IndexedSlices(square, ids), ints([0])", "retain": "sparse, ramp(9) > 0.5",
    "sparse.slice": "sparse, [0, 0], [2, 2]", "sparse.split": "sparse, 3, 0", "to_indicator": "sparse_ids, 4",
    "decode_csv": "texts, [0.0]", "decode_json_example": "tf.constant('{}')", "parse_example": "tf.constant(['']), feature",
    "parse_single_example parse_single_sequence_example": "tf.constant(''), feature",
    "parse_sequence_example": "tf.constant(['']), feature", "parse_tensor": "tf.io.serialize_tensor(x), 'float32'",
    "deserialize_many_sparse": "tf.io.serialize_many_sparse(sparse), 'float32'",
    "decode_wav": "tf.audio.encode_wav(x, 8000)", "encode_wav": "x, 8000",
    "quantize": "x, 0.0, 1.0, tf.quint8", "dequantize": "tf.cast(whole, tf.quint8), 0.0, 1.0",
    "fliplr rot90 tril triu": "square", "issubdtype promote_types result_type": "'int32', 'int32'",
    "experimental.numpy.pad": "x, [[1, 1], [1, 1]], 'constant'", "select": "[mask], [square]", "randn rand": "2, 3",
    "moving_average_update": "variable, x, 0.5", "update update_add update_sub": "variable, x",
    "pool2d": "images, (2, 2)", "pool3d": "volumes, (2, 2, 2)", "backend.squeeze": "x[:, None], 1",
    "resize_volumes": "volumes, 2, 2, 2, 'channels_last'", "ops.fft ops.fft2 ops.ifft2 ops.irfft": "(square, square)",
    "istft": "(square, square), 4, 2, 4", "kaiser": "4, 0.5", "multi_hot": "ids, 3", "rearrange": "x, 'a b -> b a'",
    "slice_update": "square, [0, 0], x", "view_as_complex": "ramp(3, 2)", "affine_transform": "images, ramp(2, 8)",
    "crop_images pad_images": "images, 1, 1, 1, 1", "perspective_transform": "images, ramp(2, 4, 2) ** 2, ramp(2, 4, 2) ** 3",
    "scale_and_translate": "x, (2, 3), ramp(2), ramp(2), (0, 1), 'linear'", "tf.constant ragged.constant backend.constant": "[1, 2]",
    "Reshape": "[3, 1]", "Permute": "[2, 1]", "Activation": "'relu'",
}  # fmt: skip
CALLS = {name: text for names, text in _CALLS.items() for name in names.split()}
LAYER_INPUTS = [VALUES[name] for name in ("x", "cube", "images", "volumes")]
_TRIES = 60


def own_call(name, signature):
    """Its arguments by parameter, where they are written above. The longest ending decides."""
    endings = (name.split(".", cut)[-1] for cut in range(name.count(".") + 1))
    text = next((CALLS[ending] for ending in endings if ending in CALLS), None)
    try:
        return text and dict(eval(f"bind({text})", VALUES | {"bind": signature.bind}).arguments)
    except TypeError:
        return None  # a namesake, with other parameters


def guessed_calls(signature):
    """Arguments by parameter, of which some may suit the function."""
    required = [p for p in signature.parameters.values() if is_required(p)]
    named = [p.name for p in required if p.name in BY_PARAMETER]
    choices = list(itertools.islice(itertools.product(*map(BY_PARAMETER.get, named)), _TRIES))
    for data in DATA if len(named) < len(required) else [None]:
        for choice in choices:
            yield {p.name: _spread(p, data) for p in required} | dict(
                zip(named, choice, strict=True)
            )


def is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def _spread(parameter, data):
    return (data, data) if parameter.kind is inspect.Parameter.VAR_POSITIONAL else data
