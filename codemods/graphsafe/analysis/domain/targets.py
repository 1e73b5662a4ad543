"""Where a project's graphs end up, as far as its own calls show."""

from dataclasses import dataclass, field, fields, replace

from graphsafe.analysis.domain.values import Value


@dataclass(slots=True)
class Targets:
    """A flag holds for the whole project, since a value may pass through code out of sight."""

    exported: bool = False  # as a SavedModel, or from that to another format
    gpu: bool = False  # as the settings declare
    tflite: bool = False
    serialized: bool = False  # a dataset's graph is, by snapshot, save or the data service
    saves_iterators: bool = False
    may_save_iterators: bool = False  # a checkpoint holds something out of sight
    deterministic: bool = False  # under enable_op_determinism
    takes_gradients: bool = False
    ignores_errors: bool = False  # a dataset drops the elements whose function fails
    seeded: bool = False  # TensorFlow's random stream is set
    other_floats: bool = False  # the global policy, or floatx, may not be float32
    assumed_float32: bool = False  # a layer was followed while no other policy was known
    compiled: list[Value] = field(default_factory=list)  # the Keras models that ask for XLA
    checkpointed: list[Value] = field(default_factory=list)

    def named_flags(self) -> dict[str, bool]:
        names = (each.name for each in fields(self) if each.type is bool)
        return {name: getattr(self, name) for name in names if name != "assumed_float32"}

    def flags(self) -> "Targets":
        """What still holds in another analysis of the project."""
        return replace(self, assumed_float32=False, compiled=[], checkpointed=[])
