"""One spelling for each library name, however it was imported."""

from __future__ import annotations

# The first matching prefix is replaced, until none matches.
PREFIXES = {
    "tensorflow.python.keras": "keras",
    "tensorflow.python.eager.def_function": "tf",
    "tensorflow.python.eager.context": "tf",
    "tensorflow.python.ops.math_ops": "tf",
    "tensorflow.python.ops.array_ops": "tf",
    "tensorflow": "tf",
    "tf.compat.v2": "tf",
    "tf.compat.v1": "tf",
    "tf.keras": "keras",
    "tf.losses": "keras.losses",
    "tf.metrics": "keras.metrics",
    "tf.optimizers": "keras.optimizers",
    "tf.initializers": "keras.initializers",
    "tf.math": "tf",
    "tf.dtypes": "tf",
    "tf.python_io": "tf.io",
    "tf_keras": "keras",
    "keras.src": "keras",
    "keras.engine": "keras.layers",
    "keras.layers.base_layer": "keras.layers",
    "keras.layers.core": "keras.layers",
    "keras.layers.Input": "keras.Input",
    "keras.models.Model": "keras.Model",
    "keras.models.Sequential": "keras.Sequential",
    "keras.Layer": "keras.layers.Layer",
    "keras.Loss": "keras.losses.Loss",
    "keras.Metric": "keras.metrics.Metric",
    "numpy": "np",
    "pandas": "pd",
    "six.moves": "builtins",
    "posixpath": "os.path",
}

# What a name means where no import in sight binds it, as in a notebook run out of order.
CONVENTIONAL = {
    "tf": "tf", "np": "np", "pd": "pd", "keras": "keras",
    "math": "math", "os": "os", "random": "random", "time": "time",
}  # fmt: skip

# These are never looked for among the project's own files.
LIBRARIES = frozenset({"tensorflow", "keras", "tf_keras", "numpy", "pandas", "torch", "scipy"})

# Libraries that need a tensor's value on the host, and that no graph can call.
HOST_LIBRARIES = (
    "cv2.", "PIL.", "scipy.", "skimage.", "sklearn.", "librosa.", "soundfile.", "imageio.",
    "matplotlib.pyplot.", "nibabel.", "pydicom.", "h5py.", "tifffile.", "rasterio.", "nltk.",
    "pd.read_", "pd.DataFrame", "pd.Series", "json.loads", "json.load", "pickle.load",
    "wave.open", "pathlib.Path", "torch.tensor", "torch.from_numpy", "re.", "glob.glob",
    "statistics.", "os.listdir", "os.path.exists", "os.path.isfile", "os.path.getsize",
    "keras.preprocessing.sequence.pad_sequences", "keras.utils.pad_sequences",
    "keras.preprocessing.image.load_img", "keras.utils.load_img",
    "keras.preprocessing.image.img_to_array", "keras.utils.img_to_array",
    "tf.train.BytesList", "tf.train.Int64List", "tf.train.FloatList",
)  # fmt: skip
PROTO_LISTS = frozenset({"tf.train.BytesList", "tf.train.Int64List", "tf.train.FloatList"})

# Calls that only show a value to a person.
LOGGERS = ("logging.", "warnings.", "absl.logging.", "tf.logging.", "tf.get_logger", "loguru.")


def canonical(name: str) -> str:
    for prefix, replacement in PREFIXES.items():
        if name.startswith(prefix) and name[len(prefix) : len(prefix) + 1] in ("", "."):
            return canonical(replacement + name[len(prefix) :])
    return name
