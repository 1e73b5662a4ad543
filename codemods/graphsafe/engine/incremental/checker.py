"""Check one project again and again, each time as far as its edits reach."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from graphsafe import version
from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.incremental import cache
from graphsafe.engine.incremental.chart import Chart, chart_of, mark_of
from graphsafe.engine.incremental.edits import Edits
from graphsafe.engine.incremental.standing import standing
from graphsafe.engine.outcomes import Outcome, inspect
from graphsafe.engine.recognition import Version
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.inputs.source import Source
from graphsafe.model import Finding

SMALLEST_PROJECT = 300_000  # characters. A smaller one takes under a second whole
MAX_WIDENINGS = 3
Checked = tuple[Analysis, Outcome]


def analysed_in_part(
    space: Workspace, edits: Edits, project: Project, progress: Progress
) -> Analysis | None:
    """None where only a whole analysis will do."""
    for _ in range(MAX_WIDENINGS):
        if (part := edits.part()) is None:
            break
        analysis = space.analyse(project, progress, part)
        if not edits.widen(analysis):
            return analysis
    return None


class Checker:
    def __init__(self, space: Workspace, uses_cache: bool = False) -> None:
        self.space, self._uses_cache = space, uses_cache
        self._project: Project | None = None
        self._chart: Chart | None = None
        self._uncharted: Checked | None = None  # the last whole analysis, until it is needed
        self._whole = Version({}, ())  # what that found, in the files that it could follow in full

    def check(
        self,
        sources: dict[Path, Source],
        progress: Progress,
        is_shown: Callable[[Finding], bool],
        needs_fix: Callable[[Finding], bool],
    ) -> Checked:
        """What a finding says of its fix can turn on any file.

        So a part may only repeat what the whole has said, and never supplies the fix itself.
        """
        if (checked := self.check_edits(sources, progress)) and self._chart:
            shown, said = filter(is_shown, checked[1].findings), set(self._chart.marks)
            if all(mark_of(each) in said and not needs_fix(each) for each in shown):
                return checked
        del checked
        return self.check_whole(sources, progress)

    def check_whole(self, sources: dict[Path, Source], progress: Progress) -> Checked:
        analysis = self.space.analyse(self._project_of(sources), progress)
        checked = analysis, inspect(self.space, analysis)
        skipped = {each.path for each in checked[1].skipped}
        self._whole = Version(sources, [f for f in checked[1].findings if f.path not in skipped])
        self._uncharted = checked if self._is_worth_a_chart(sources) else None
        if self._uses_cache and self._uncharted and (chart := self.chart()):
            cache.save(self.space.root, chart)
        return checked

    def check_edits(
        self, sources: dict[Path, Source], progress: Progress, about: set[Path] | None = None
    ) -> Checked | None:
        """None where that would save nothing, or no chart holds.

        Files that it is not `about` may have more findings than it gives.
        """
        if not self._is_worth_a_chart(sources) or (chart := self.chart()) is None:
            return None
        project = self._project_of(sources)
        if chart.terms != self._terms(project):
            return None
        settled = standing(self._whole, sources) if about is None else {}
        edits = Edits(chart, project, self.space.targets if about is None else about, settled)
        if (analysis := analysed_in_part(self.space, edits, project, progress)) is None:
            return None
        outcome = inspect(self.space, analysis, edits.is_known_to_parse)
        kept = [finding for path in sorted(edits.unreached) for finding in settled[path]]
        if not {each.path for each in kept}.isdisjoint(each.path for each in outcome.findings):
            return None  # the edit has opened a new way to them
        outcome.findings |= dict.fromkeys(kept)
        return analysis, outcome

    def stop_saving(self) -> None:
        """From here on, the sources are not those on disk."""
        self._uses_cache = False

    def chart(self) -> Chart | None:
        """Drawing it lets go of the whole analysis."""
        if self._uncharted:
            (analysis, outcome), self._uncharted = self._uncharted, None
            project, broken = analysis.project, {each.path for each in outcome.skipped}
            read = (project.modules.get(path) for path in self.space.targets)
            checked = {module for module in read if module and module.source.name not in broken}
            self._chart = chart_of(analysis, outcome, checked, self._terms(project))
        elif self._chart is None and self._uses_cache:
            self._chart = cache.load(self.space.root)
        return self._chart

    def _project_of(self, sources: dict[Path, Source]) -> Project:
        known = self._project.modules if self._project else {}
        is_same = len(known) == len(sources) and all(
            path in known and known[path].source is source for path, source in sources.items()
        )
        if self._project is None or not is_same:
            self._project = Project(self.space.root, sources, self._project)
        return self._project

    def _is_worth_a_chart(self, sources: dict[Path, Source]) -> bool:
        size = sum(len(source.text) for source in sources.values())
        return size >= SMALLEST_PROJECT and not self.space.seen

    def _terms(self, project: Project) -> str:
        """Two installs from a checkout may differ, though their versions do not."""
        installed = Path(version.__file__).stat().st_mtime_ns
        settings = self.space.settings
        keras = self.space.keras_of(project)
        return repr((version.__version__, installed, settings.entry_points, settings.gpu, keras))
