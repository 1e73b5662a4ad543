"""Where a project's graphs end up, as far as its own calls show."""

from dataclasses import dataclass


@dataclass(slots=True)
class Targets:
    ignores_errors: bool = False  # a dataset drops the elements whose function fails
    seeded: bool = False  # TensorFlow's random stream is set
