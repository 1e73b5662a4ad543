"""Analyse a small program in memory. Nothing here imports TensorFlow."""

import ast
import textwrap
from pathlib import Path

from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.inputs.source import Source

PATH = Path("/project/program.py")


def source_of(text):
    return Source(PATH, textwrap.dedent(text).lstrip("\n").encode())


def analysed(text, keras=3):
    source = source_of("import tensorflow as tf\n" + textwrap.dedent(text))
    analysis = Analysis(Project(PATH.parent, {PATH: source}), keras)
    assert not analysis.world.failures
    return analysis


def module_of(analysis):
    return analysis.project.modules[PATH]


def frames_of(analysis, name):
    return analysis.frames_of[module_of(analysis).function_named(name)]


def first(tree, kind):
    return next(node for node in ast.walk(tree) if isinstance(node, kind))
