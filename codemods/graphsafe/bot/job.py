"""What the CI service says about this job, and the files that it takes back."""

from __future__ import annotations

import json
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphsafe.model import GraphsafeError

_TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")


def field_of(document: Any, *names: str) -> Any:
    """Follow these keys into JSON, to None if one is missing."""
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _path(name: str) -> Path | None:
    return Path(_variable(name)).absolute() if _variable(name) else None


def without_tokens(text: str) -> str:
    for token in filter(None, map(_variable, (*_TOKEN_VARIABLES, "CI_JOB_TOKEN"))):
        # A few letters are no secret, and hiding them would garble other words.
        text = text.replace(token, "***") if len(token) >= 8 else text
    return text


@dataclass(frozen=True)
class Job:
    token: str = field(repr=False)
    api_url: str
    repository: str  # owner/name
    pull_number: int | None
    head_sha: str  # of the pull request, when the job began
    base_sha: str
    branch: str  # for a checkout whose HEAD is detached
    is_from_fork: bool
    summary_file: Path | None
    output_file: Path | None
    patch_file: Path | None

    @classmethod
    def from_environment(cls, patch_file: Path | None) -> Job:
        event = _event()
        pull = event.get("pull_request")
        repository = _variable("GITHUB_REPOSITORY") or field_of(event, "repository", "full_name")
        in_ref = re.match(r"refs/pull/(\d+)/", _variable("GITHUB_REF"))
        number = field_of(pull, "number") or event.get("number") or (in_ref and in_ref[1])
        scratch = _path("RUNNER_TEMP")
        return cls(
            token=_variable(*_TOKEN_VARIABLES),
            api_url=_variable("GITHUB_API_URL") or "https://api.github.com",
            repository=repository or "",
            pull_number=int(str(number)) if str(number).isdecimal() else None,
            head_sha=field_of(pull, "head", "sha") or "",
            base_sha=field_of(pull, "base", "sha") or "",
            branch=_branch(pull),
            is_from_fork=_is_from_fork(pull, repository or ""),
            summary_file=_path("GITHUB_STEP_SUMMARY"),
            output_file=_path("GITHUB_OUTPUT"),
            patch_file=(patch_file and patch_file.absolute())
            or (scratch and scratch / "graphsafe.patch"),
        )

    def add_summary(self, markdown: str) -> None:
        if self.summary_file:
            _save(self.summary_file, "ab", without_tokens(markdown).encode(errors="replace"))

    def set_output(self, name: str, value: object) -> None:
        line = f"{name}={value}"
        if self.output_file and line.isprintable():  # a second line would be a second output
            _save(self.output_file, "ab", line.encode() + b"\n")

    def save_patch(self, patch: bytes) -> Path:
        """The default is outside the checkout, which stays clean."""
        path = self.patch_file or Path(tempfile.mkdtemp(prefix="graphsafe-"), "graphsafe.patch")
        _save(path, "wb", patch)
        self.set_output("patch", path)
        return path


def _save(path: Path, mode: str, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content)
    except OSError as error:
        raise GraphsafeError(f"{path}: cannot be written: {error.strerror}") from error


def _event() -> dict[str, Any]:
    path = _path("GITHUB_EVENT_PATH")
    try:
        event = json.loads(path.read_bytes()) if path else {}
    except (OSError, ValueError) as error:
        raise GraphsafeError(f"{path} (GITHUB_EVENT_PATH) cannot be read: {error}") from error
    return event if isinstance(event, dict) else {}


def _branch(pull: Any) -> str:
    ref = _variable("GITHUB_REF")
    return (
        _variable("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH")
        or field_of(pull, "head", "ref")
        or (ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else "")
        or ("" if _variable("CI_COMMIT_TAG") else _variable("CI_COMMIT_REF_NAME"))
    )


def _is_from_fork(pull: Any, repository: str) -> bool:
    """Whether the branch lives in another repository than the job's."""
    source, here = _variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID"), _variable("CI_PROJECT_ID")
    if source and here:
        return source != here
    home = field_of(pull, "head", "repo", "full_name")
    if home and repository:
        return str(home).lower() != repository.lower()
    return bool(field_of(pull, "head", "repo", "fork"))
