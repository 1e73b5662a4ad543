"""Apply the safe changes of `fix` and of `migrate` to one program, and execute both sides."""

import difflib
from dataclasses import dataclass

from differential.comparing import difference
from differential.programs import Program, generate
from differential.running import outcomes
from support import findings, fixed, migrated


@dataclass(frozen=True)
class Change:
    command: str
    text: str
    symptom: str  # empty if the changed program does what the original did


@dataclass(frozen=True)
class Trial:
    seed: int
    program: Program
    changes: tuple

    @property
    def faults(self):
        return [change for change in self.changes if change.symptom]

    def headline(self, change):
        about = ", ".join([self.program.host, *self.program.traps])
        return f"seed {self.seed} ({about}): {change.command}, {change.symptom}"

    def details(self, change):
        before, after = self.program.text.splitlines(), change.text.splitlines()
        diff = difflib.unified_diff(before, after, "original", change.command, lineterm="")
        return "\n".join([self.headline(change), "", *before, "", *diff, ""])


def _symptom(program, command, text):
    """`fix` starts from code that works only eagerly, and `migrate` from code that works."""
    expected = outcomes(program.text, program.entries, eager=command == "fix")
    if found := difference(expected, outcomes(text, program.entries, eager=True)):
        return f"eagerly: {found}"
    if command == "fix" and findings({"program.py": text}):
        return ""
    found = difference(expected, outcomes(text, program.entries, eager=False))
    return found and f"as a graph: {found}"


def run_trial(seed):
    program = generate(seed)
    files = {"program.py": program.text}
    texts = {"fix": fixed(files)["program.py"], "migrate": migrated(files)[0]["program.py"]}
    changes = (
        Change(command, text, _symptom(program, command, text))
        for command, text in texts.items()
        if text != program.text
    )
    return Trial(seed, program, tuple(changes))
