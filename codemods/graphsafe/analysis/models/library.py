"""Send each library call to the model that knows it."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    BOOL,
    FALSE,
    NONE,
    STR,
    STRING_ROLES,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    External,
    Function,
    Hint,
    Imported,
    Instance,
    Partial,
    Role,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    holds_symbolic,
    is_real,
    is_symbolic,
    known,
    many,
    opaque,
    parts,
    unknown_from,
)
from graphsafe.analysis.models import (
    builtins,
    callbacks,
    containers,
    dataset_functions,
    draws,
    keras,
    numpy,
    op_arguments,
    probability,
    protos,
    ranks,
    tables,
    targets,
    tensorflow,
    tf_data,
)
from graphsafe.analysis.python import lookups, text, tracing
from graphsafe.analysis.python.scopes import resolve
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record

_COMPILE_OPTIONS = frozenset({"loss", "optimizer", "metrics", "run_eagerly", "jit_compile"})
_OF_STRATEGY_RUN = frozenset({"fn", "args", "kwargs", "options"})
_OF_A_STRATEGY = (
    "distribute_datasets_from_function", "experimental_distribute_dataset",
    "experimental_local_results", "num_replicas_in_sync", "reduce", "scope",
)  # fmt: skip
_DISTRIBUTED = {
    "tf.distribute.get_strategy": "tf.distribute.Strategy",
    "tf.distribute.get_replica_context": "tf.distribute.ReplicaContext",
}


def call_function(name: str, call: Call) -> Value:
    result = ranks.after_function(name, call, _function(name, call))
    targets.note_function(name, call, result)
    if call.frame.mode.traced:
        op_arguments.check(name, call)
    if "constraint" in call.kwargs:
        keras.note_constraint(result, call)
    return result


def _function(name: str, call: Call) -> Value:
    record = registry.find(name)
    if record.shape and record.library == "tf":
        return tensorflow.function(name, call)
    rest = name.partition(".")[2]
    if name == "builtins.bytes.decode" and call.args:
        return text.method(call.args[0], "decode", Call(call.node, call.frame, call.args[1:]))
    if record.library == "builtins":
        return builtins.function(rest, call)
    if name.endswith("executing_eagerly"):
        return FALSE if call.frame.mode.traced else BOOL
    if name in _DISTRIBUTED:
        return Instance(None, _DISTRIBUTED[name], call.frame, call.node)
    if record.family == "proto":
        return protos.proto_list(name, call)
    if name == "re.sub" and (substituted := text.substitution(call)):
        return substituted
    if call.frame.mode.traced and record.has("host"):
        inputs = [as_tensor(value, True) for value in call.values()]
        if any(map(holds_symbolic, inputs)):
            call.frame.report(Hazard.HOST_CALL, call.node, *inputs, name=name)
            return UNKNOWN
    if result := callbacks.function(name, call) or dataset_functions.function(name, call):
        return result
    match record.library:
        case "tf" | "tensorflow_datasets":
            return tf_data.construct(name, call) or tensorflow.function(name, call)
        case "keras":
            return (
                tf_data.construct(name, call)
                or keras.construct(name, call)
                or tensorflow.function(name, call)
            )
        case "random" | "np" if record.effect == "random":
            return draws.function(name, call)
        case "np":
            return numpy.function(name, call)
        case "math":
            return numpy.math_function(name, call)
        case "tfp":
            return probability.function(name, call)
        case "pd":
            return tables.pandas_function(name, call)
        case "datasets":
            return tables.load(name, call)
        case "einops" if call.args and rest in ("rearrange", "repeat", "reduce"):
            source = as_tensor(call.args[0], True)
            if isinstance(source, Tensor) and is_real(source):
                symbolic = source.symbolic or call.frame.mode.traced
                return Tensor(source.dtype, shapes.like([source.shape]), symbolic=symbolic)
    return _standard_library(name, record, call)


def _standard_library(name: str, record: Record, call: Call) -> Value:
    first = call.arg(0)
    if record.effect == "clock":
        return draws.clock(name, call)
    if record.family == "path":
        return text.path_function(name, call)
    match name:
        case "functools.partial" if first:
            return (
                UNKNOWN if call.partly_known else Partial(first, tuple(call.args[1:]), call.kwargs)
            )
        case "functools.wraps":
            return Partial(External("functools.update_wrapper"), ())
        case "functools.update_wrapper" if first:
            return first
        case "collections.OrderedDict" | "types.MappingProxyType" | "weakref.WeakKeyDictionary":
            return builtins.function("dict", call)
        case "collections.defaultdict" | "collections.Counter":
            return containers.with_factory(call, counts=name.endswith("Counter"))
        case "collections.deque":
            return Seq("deque", None, home=call.frame)
        case "collections.namedtuple" if len(call.args) > 1:
            listed = [known(field, "") for field in parts(call.args[1])]
            fields = listed or str(known(call.args[1], "")).replace(",", " ").split()
            return Instance(None, name, call.frame, call.node, state=dict.fromkeys(fields, UNKNOWN))
        case "copy.copy" | "copy.deepcopy" if isinstance(first, Dict):
            return containers.copy_dict(first, call.frame)
        case "importlib.import_module" if type(known(first)) is str and len(call.values()) == 1:
            return resolve(Imported(call.frame.module, known(first)), call.frame.world)
        case "sklearn.model_selection.train_test_split" if frames := tables.split_frame(call):
            return frames
        case "glob.glob" | "os.listdir":
            return many("list", STR, call.frame)
        case "tqdm.tqdm" | "tqdm.auto.tqdm" | "tqdm.notebook.tqdm" if first:
            return first
        case "functools.lru_cache" | "functools.cache" if isinstance(first, Function):
            return replace(first, cached=True)
    return opaque(*call.values())


def call_method(receiver: Value, name: str, call: Call) -> Value:
    targets.note_method(receiver, name, call)
    if call.frame.world.unranked:
        ranks.before_method(receiver, name, call)
    if type(receiver) is Tensor:
        return _on_tensor(receiver, name, call)
    if type(receiver) is Seq:
        return containers.sequence_method(receiver, name, call)
    if type(receiver) is Dict:
        return containers.dict_method(receiver, name, call)
    if type(receiver) is Stack:
        return containers.stack_method(receiver, name, call)
    if (
        isinstance(receiver, Scalar)
        and receiver.type in ("str", "bytes")
        and registry.method(name, "text")
    ):
        return text.method(receiver, name, call)
    if type(receiver) is Dataset:
        return dataset_functions.method(receiver, name, call)
    if type(receiver) is StaticShape:
        if registry.mutates(name):
            receiver.sizes = shapes.ANY
        return tensorflow.static_shape_method(receiver, name)
    if type(receiver) is Instance:
        return _on_instance(receiver, name, call)
    return _on_unknown(receiver, name, call)


def _on_tensor(tensor: Tensor, name: str, call: Call) -> Value:
    if name == "numpy":
        return tensorflow.to_host(tensor, call)
    could_be_text = (
        tensor.role in STRING_ROLES or tensor.dtype == "string" or dtypes.is_opaque(tensor.dtype)
    )
    if registry.method(name, "text") and could_be_text:
        return text.method(tensor, name, call)
    is_of_array = registry.method_has(name, "telling", "array")
    if tensor.role is Role.ARRAY or (is_real(tensor) and is_of_array):
        return numpy.method(tensor, name, call)
    return tensorflow.tensor_method(tensor, name, call) if is_real(tensor) else unknown_from(tensor)


def _on_instance(instance: Instance, name: str, call: Call) -> Value:
    kind = instance.external
    if keras.kind_of(instance):
        return keras.method(instance, name, call)
    if kind.startswith("pd."):
        return tables.pandas_method(instance, name, call)
    if probability.is_distribution(instance):
        return probability.method(instance, name, call)
    if kind == tables.TABLE:
        return tables.table_method(instance, name, call)
    if name == "start" and instance.cls and "threading.Thread" in instance.cls.external_bases:
        if run := keras.own_method(instance, "run"):
            call.frame.world.call(run, call.given())
            return NONE
    if registry.find(kind).family == "generator":
        return draws.generator_method(instance, name, call)
    if kind == "builtins.file":
        return instance.state["contents"] if name == "read" else unknown_from(instance)
    if result := callbacks.function(f"{kind}.{name}", call):
        return result
    if kind.startswith("tf.distribute.") and name in ("run", "experimental_run_v2"):
        return tracing.strategy_run(call)
    if kind.startswith("tf."):
        return tensorflow.object_method(instance, name, call)
    return _on_unknown(UNKNOWN, name, call) if instance.cls is None else opaque(*call.values())


def _on_unknown(receiver: Value, name: str, call: Call) -> Value:
    """Some method names identify their receiver."""
    hint = receiver.hint if isinstance(receiver, Unknown) else Hint.NONE
    if name == "numpy" and not call.args:
        return tensorflow.to_host(receiver, call)
    if hint is Hint.TENSORS and call.frame.mode.traced:
        is_of_text = registry.method(name, "text") and not registry.method(name, "container")
        if is_of_text or registry.method_has(name, "telling", "array"):
            return call_method(as_tensor(receiver, True), name, call)
        if name in ("get", "pop", "copy", "values"):
            return receiver if name != "values" else many("view", receiver)
    if name == "get" and hint is Hint.NONE and call.args and is_symbolic(call.args[0]):
        return containers.dict_method(lookups.UNSEEN_MAPPING, name, call)
    if name == "reshape" and call.frame.mode.escaped and call.args and not receiver.origins:
        return numpy.method(Tensor(dtypes.UNKNOWN, shapes.ANY_STATIC, Role.ARRAY), name, call)
    if name == "get_shape" and hint is not Hint.NONE:
        return StaticShape(to_tensor(receiver).shape)
    if name == "executing_eagerly":
        return FALSE if call.frame.mode.traced else BOOL
    if name == "compile" and not _COMPILE_OPTIONS.isdisjoint(call.kwargs):
        keras.compile_model(receiver, call)
        return NONE
    if (
        name == "run"
        and isinstance(call.arg(0, "fn"), (Function, Partial))
        and _is_of_a_strategy(call)
    ):
        return tracing.strategy_run(call)
    if tf_data.looks_like_dataset(name, call):
        return dataset_functions.method(Dataset(TENSORS), name, call)
    if name in ("append", "add", "extend"):
        call.frame.world.uses.keep(*call.args)
    result = opaque(receiver, *call.values())
    return Unknown(result.hint, origins=receiver.origins) if receiver.origins else result


def _is_of_a_strategy(call: Call) -> bool:
    """No type is in sight, so go by the signature, or by what else its file asks of the receiver."""
    method = getattr(call.node, "func", None)
    if not (isinstance(method, ast.Attribute) and set(call.kwargs) <= _OF_STRATEGY_RUN):
        return False
    given = call.arg(1, "args")
    if "args" in call.kwargs or (call.frame.mode.traced and isinstance(given, Seq)):
        return True
    uses = (use for name in _OF_A_STRATEGY for use in call.frame.module.spelt.get(name, ()))
    receiver = ast.dump(method.value)
    return any(isinstance(use, ast.Attribute) and ast.dump(use.value) == receiver for use in uses)
