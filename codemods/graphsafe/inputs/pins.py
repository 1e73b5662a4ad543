"""Tell from a project's requirements and imports which Keras it runs on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from graphsafe.inputs.requirements import requirements_in

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_BUILDS = "gpu|cpu|cpu-aws|macos|intel|aarch64|rocm|directml|base|mkl|eigen|avx512"
# The names of each package, and its first release with Keras 3.
_FAMILIES = {
    "keras": (re.compile(r"keras(-nightly)?"), (3,)),
    "tf-keras": (re.compile(r"tf-keras(-nightly)?"), (3,)),
    "tensorflow": (re.compile(rf"((intel-)?tensorflow|tf-nightly)(-({_BUILDS}))?"), (2, 16)),
}
_OF_INTEREST = re.compile(r"(?i)keras|tensorflow|tf.nightly")
_KERAS_2_ONLY = re.compile(
    r"^\s*(?:import|from) +(?:tf_keras|tensorflow_addons|tensorflow\.python\.keras)\b"
    r"|TF_USE_LEGACY_KERAS\W+(?:1|[Tt]rue)",
    re.M,
)


class Keras3(Enum):
    """How firmly a project that is taken to run on Keras 3 says so."""

    ASSUMED = auto()
    STATED = auto()  # it may run on Keras 2 as well, or be about to leave it
    REQUIRED = auto()


class _Pin(NamedTuple):
    family: str
    allowed: frozenset[int]  # the versions of Keras
    is_conditional: bool


def keras_version(files: Mapping[str, bytes], texts: Iterable[str]) -> int:
    """Go by the pins in `files`, then by imports that exist only beside Keras 2, else assume 3."""
    pins = list(_pins(files))
    has_tf_keras = any(pin.family == "tf-keras" for pin in pins)
    pinned = _settled(pins, "keras") or (2 if has_tf_keras else _settled(pins, "tensorflow"))
    # tf-keras is often installed beside Keras 3, for a library's sake. Then the code decides.
    if pinned == 2 or (pinned and not has_tf_keras):
        return pinned
    hints = ("_keras", "KERAS", "_addons", "python.keras")  # quicker to look for than the pattern
    suspects = (text for text in texts if any(hint in text for hint in hints))
    return 2 if any(_KERAS_2_ONLY.search(text) for text in suspects) else 3


def keras_3_claim(files: Mapping[str, bytes], setting: int | None) -> Keras3:
    pins = list(_pins(files))
    for_3 = [pin for pin in pins if pin.allowed == {3} and pin.family != "tf-keras"]
    has_2 = any(pin.allowed == {2} or pin.family == "tf-keras" for pin in pins)
    if not has_2 and any(not pin.is_conditional for pin in for_3):
        return Keras3.REQUIRED
    return Keras3.STATED if for_3 or setting == 3 else Keras3.ASSUMED


def _settled(pins: list[_Pin], family: str) -> int | None:
    """Pins with a marker are alternatives. Where pins disagree, the code must work on 3 too."""
    own = [pin for pin in pins if pin.family == family]
    choices = [pin.allowed for pin in own if not pin.is_conditional]
    choices.append(frozenset().union(*(pin.allowed for pin in own if pin.is_conditional)))
    if any(pin.allowed == {3} for pin in own):
        return 3
    return 2 if {2} in choices else None


def _pins(files: Mapping[str, bytes]) -> Iterator[_Pin]:
    lines = (line for name, data in files.items() for line in requirements_in(name, data))
    for line in filter(_OF_INTEREST.search, lines):
        from packaging.requirements import InvalidRequirement, Requirement
        from packaging.utils import canonicalize_name

        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            for family, (names, first) in _FAMILIES.items():
                if names.fullmatch(canonicalize_name(requirement.name)):
                    allowed = _allowed(requirement.specifier, first)
                    yield _Pin(family, allowed, requirement.marker is not None)


def _allowed(specifiers: SpecifierSet, first_with_3: tuple[int, ...]) -> frozenset[int]:
    """Try the versions at, and just above, each bound: any range holds one of them."""
    from packaging.version import InvalidVersion, Version

    bounds = ["0", ".".join(map(str, first_with_3))]
    bounds += [each.version.removesuffix(".*") for each in specifiers]
    trials = []
    for bound in bounds:
        with suppress(InvalidVersion):
            version = Version(bound)
            just_above = Version(f"{version.major}.{version.minor}.{version.micro + 1}")
            trials += [version, just_above, Version(f"{version.major}.{version.minor + 1}")]
    inside = specifiers.filter(trials, prereleases=True)
    return frozenset(3 if version.release >= first_with_3 else 2 for version in inside)
