"""Keep each float variable that the program makes, and log a sample of it at the end."""

from __future__ import annotations

import atexit
import contextlib
from typing import Any

from .. import session

MAX_VARIABLES = 5000
SAMPLE = 64
_LAST_BIT = {"float32": 2.0**-23, "float64": 2.0**-52}
_MADE = ("ResourceVariable", "UnliftedInitializerVariable")


def track(tf: Any, is_control: bool) -> None:
    """A control run starts one bit away, which shows how far rounding alone takes the program."""
    from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

    made: list[Any] = []
    initialize = BaseResourceVariable.__init__

    def tracked(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if type(self).__name__ in _MADE and self.dtype.is_floating and len(made) < MAX_VARIABLES:
            made.append(self)
            if is_control and self.trainable and tf.executing_eagerly():
                with contextlib.suppress(Exception):
                    self.assign(self * (1 + _LAST_BIT[self.dtype.name]))

    BaseResourceVariable.__init__ = tracked
    atexit.register(_log, made)


def _log(made: list[Any]) -> None:
    import numpy as np

    found = []
    for variable in made:
        with contextlib.suppress(Exception):  # it belongs to a finished trace
            flat = np.asarray(variable.numpy(), np.float64).ravel()
            sample = flat[:: max(flat.size // SAMPLE, 1)][:SAMPLE].tolist()
            size = float(np.sqrt(np.mean(flat**2))) if flat.size else 0.0
            shape = variable.shape.as_list()
            found.append({"name": variable.name, "shape": shape, "values": [*sample, size]})
    session.log("variables", variables=found)
