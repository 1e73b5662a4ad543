"""The records of methods, each under its kind of receiver."""

import re

from graphsafe.knowledge import numpy
from graphsafe.knowledge.records import read

_CONTAINER = """
names | traits
append extend update | mutates adds blind
add insert | mutates adds
pop remove discard clear sort | mutates removes
setdefault | mutates
reverse | mutates removes
appendleft | mutates adds
popleft | mutates removes
popitem difference_update intersection_update symmetric_difference_update extendleft rotate | mutates
items keys values copy | pure reads blind
get | pure reads
index count union difference intersection issubset issuperset isdisjoint _replace _asdict | pure
"""

_TEXT = """
names | dtype | traits
lower upper strip lstrip rstrip replace removeprefix removesuffix title capitalize casefold \
swapcase zfill ljust rjust center translate format join expandtabs decode encode | text | pure
startswith endswith isdigit isalpha isalnum isspace islower isupper isnumeric isdecimal | bool | pure
find rfind index rindex count | int | pure
split rsplit splitlines partition rpartition | list | pure
"""

# These follow the rule of the NumPy function of their name.
_AS_FUNCTIONS = """
names | traits
sum prod mean std var max min any all argmax argmin cumsum cumprod argsort clip round dot trace \
astype flatten | pure telling
reshape ravel squeeze transpose swapaxes | pure telling view
copy take repeat | pure
"""

_OTHERS = """
names | traits
array.item array.tolist | pure telling
array.view | pure view
array.fill array.put array.resize | mutates
tensor.assign tensor.assign_add tensor.assign_sub tensor.set_shape | mutates op telling
tensor.assign* tensor.scatter_* | mutates op
tensor.read_value tensor.value | unknown op
ragged.to_tensor ragged.row_lengths ragged.with_flat_values ragged.merge_dims | pure op telling
file.write | mutates
logger.debug logger.info logger.warning logger.warn logger.error logger.exception logger.log | shows
"""

# Those of a layer, model, metric or optimizer that do in a graph what they do eagerly.
_KERAS = """
names | traits
update_state result reset_state reset_states apply_gradients | unknown op telling
add_loss add_metric | mutates
__init__ __call__ call apply minimize compiled_loss loss compute_loss compute_metrics compute_mask \
get_metrics_result train_step test_step predict_step scale_loss get_scaled_loss \
get_unscaled_gradients get_slot _get_hyper _decayed_lr assign assign_add assign_sub \
_get_variable_index _var_key | unknown op
"""

# A graph that has called a layer or a model no longer does what that does, after one of these.
REMAKE_A_LAYER = frozenset({"adapt", "enable_lora", "finalize_state", "quantize", "set_vocabulary"})
REMAKE_A_MODEL = frozenset({"add", "add_loss", "pop"})  # other objects have such methods too
# It still does after these, which read the object, run it, or only assign to its variables.
LEAVE_A_LAYER = re.compile(
    r"_.*|(add_(metric|update|variable|weight)|build|call|compile|compute_|count_|evaluate|export|fit"
    r"|get_|load_|make_|predict|reset_|save|set_weights|stateless_|summary|test_|to_|train_|vocab).*"
)

# The only methods that `fix` repeats or drops.
_READERS = """
names | traits
tensor.numpy shape.as_list | pure
tensor.get_shape | pure op telling
"""

_NUMPY = dict(numpy.RECORDS)
RECORDS = read(_CONTAINER, "container.", "impure_to_fix") + read(_TEXT, "text.", "impure_to_fix")
for _name, _own in read(_AS_FUNCTIONS, "array.", "impure_to_fix"):
    _rule = _NUMPY[f"np.{_own.name}"]
    RECORDS.append((_name, _rule._replace(library="array", traits=_rule.traits | _own.traits)))
RECORDS += read(_OTHERS, "", "impure_to_fix") + read(_KERAS, "keras.") + read(_READERS)
