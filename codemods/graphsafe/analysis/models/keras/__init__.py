"""Keras: which methods of its objects it traces, and with what."""

from graphsafe.analysis.models.keras.bases import assumed_base
from graphsafe.analysis.models.keras.hooks import weight_of
from graphsafe.analysis.models.keras.kinds import kind_of, leaves, objects_in, own_method
from graphsafe.analysis.models.keras.members import attribute
from graphsafe.analysis.models.keras.objects import call_object, construct, initialize, method
from graphsafe.analysis.models.keras.training import compile_model, fit_unseen, keep_eager
from graphsafe.analysis.models.keras.unseen import hooks_of, overlooked, trace_unseen
from graphsafe.analysis.models.keras.weights import note_constraint

__all__ = [
    "assumed_base",
    "attribute",
    "call_object",
    "compile_model",
    "construct",
    "fit_unseen",
    "hooks_of",
    "initialize",
    "keep_eager",
    "kind_of",
    "leaves",
    "method",
    "note_constraint",
    "objects_in",
    "overlooked",
    "own_method",
    "trace_unseen",
    "weight_of",
]  # fmt: skip
