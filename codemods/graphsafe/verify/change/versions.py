"""The two versions of a project that are compared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.inputs import git
from graphsafe.inputs.files import SUFFIXES
from graphsafe.inputs.source import Source
from graphsafe.model import FileChange, GraphsafeError, Skipped, UnusableFile, display_path
from graphsafe.verify.change.facts import Fact, Facts, facts_of


def notebook_of(command: Sequence[str]) -> Path | None:
    """A notebook may be the whole command. Its code then runs as a script."""
    if not command[0].endswith(".ipynb"):
        return None
    if len(command) > 1 or not Path(command[0]).is_file():
        cause = "a notebook takes no arguments" if command[1:] else "no such file"
        raise GraphsafeError(f"{command[0]}: cannot be run: {cause}")
    return Path(command[0]).resolve()


@dataclass
class Versions:
    spaces: list[Workspace]
    before: dict[Path, Source] = field(default_factory=dict)
    after: dict[Path, Source] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    by_hand: bool = False  # `after` is on disk, and nothing has vouched for it
    notebook: Path | None = None  # the one that is the command
    found: dict[Path, Source] = field(
        default_factory=dict
    )  # the files whose `before` is an outline

    @classmethod
    def of_changes(
        cls,
        spaces: list[Workspace],
        changes: Iterable[FileChange],
        outlines: Iterable[FileChange] = (),
    ) -> Versions:
        """A new step is compared with its outline: the same function, as it ran in its loop."""
        before = {path: source for space in spaces for path, source in space.read().items()}
        versions = cls(spaces, before, dict(before))
        for change in changes:
            versions.before[change.location] = Source(change.location, change.before)
            versions.after[change.location] = Source(change.location, change.after)
        for outline in outlines:
            versions.found[outline.location] = versions.before[outline.location]
            versions.before[outline.location] = Source(outline.location, outline.after)
        return versions

    @classmethod
    def since(cls, spaces: list[Workspace], revision: str) -> Versions:
        versions = cls(spaces, by_hand=True)
        for space in spaces:
            top, now = git.top_of(space.root), space.read()
            then = git.files_at(top, git.commit_of(top, revision), SUFFIXES)
            versions.after |= now
            # A file that the revision lacks has no original, and is the same on both sides.
            versions.before |= now
            for path, data in then.items():
                is_deleted = path.is_relative_to(space.root) and not path.exists()
                if is_deleted or (path in now and data != now[path].data):
                    versions._add_original(path, data, revision, path in space.targets)
            versions.skipped += [s for s in space.skipped if _differs(Path(s.path), then)]
        return versions

    def _add_original(self, path: Path, data: bytes, revision: str, is_target: bool) -> None:
        place = ""
        try:
            if path in self.after:
                self.after[path].parse()
            place = f"at {revision}: "
            original = Source(path, data)
            original.parse()
            self.before[path] = original
        except UnusableFile as error:
            if is_target:
                self.skipped.append(Skipped(display_path(path), f"{place}{error}"))

    def changed(self) -> list[Path]:
        return [path for path, new in self.after.items() if self.before[path].text != new.text]

    def parses(self, path: Path) -> bool:
        try:
            self.after[path].parse()
        except UnusableFile:
            return False
        return True

    def is_target(self, path: Path) -> bool:
        return any(path in space.targets for space in self.spaces)

    def facts(self, sources: dict[Path, Source], progress: Progress) -> Facts:
        facts: Facts = defaultdict(Fact)
        changed = set(self.changed())
        for space in self.spaces:
            files = set(space.files)
            if changed & files:
                gone = {p for p in sources if p not in self.after and p.is_relative_to(space.root)}
                own = {path: sources[path] for path in (files | gone) & set(sources)}
                facts.update(facts_of(space.analyse(own, progress)))
        return facts


def _differs(path: Path, revision: dict[Path, bytes]) -> bool:
    try:
        return path.resolve() in revision and path.read_bytes() != revision[path.resolve()]
    except OSError:
        return True
