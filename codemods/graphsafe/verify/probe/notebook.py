"""Run a notebook's code, which the plan has, as the main program. It starts in the notebook's folder."""

from __future__ import annotations

import builtins
import os
import sys
import types

from .hooking.loading import code_of


def run(path: str) -> None:
    os.chdir(os.path.dirname(path))
    sys.path[0], sys.argv = os.getcwd(), [path]
    os.environ.setdefault("MPLBACKEND", "agg")
    vars(builtins).setdefault("display", print)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__magic__"] = None  # the result of a magic, which is left out
    exec(code_of(path), vars(main))
