"""Start the probe, then step aside for the user's own sitecustomize.

This file is placed beside the probe's copy, in a folder at the front of PYTHONPATH.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    if sys.hexversion >= 0x03090000:  # the command may start older interpreters too
        importlib.import_module("_graphsafe_probe.hooking.loading").start()
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    _start()
