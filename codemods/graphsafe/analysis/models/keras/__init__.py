"""Keras: which methods of its objects it traces, and with what."""

from graphsafe.analysis.models.keras.kinds import kind_of, leaves, objects_in, own_method
from graphsafe.analysis.models.keras.objects import call_object, construct, initialize, method
from graphsafe.analysis.models.keras.training import compile_model, fit_unseen, keep_eager
from graphsafe.analysis.models.keras.unseen import trace_unseen

__all__ = [
    "call_object",
    "compile_model",
    "construct",
    "fit_unseen",
    "initialize",
    "keep_eager",
    "kind_of",
    "leaves",
    "method",
    "objects_in",
    "own_method",
    "trace_unseen",
]
