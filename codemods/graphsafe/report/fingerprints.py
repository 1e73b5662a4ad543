"""Name each finding in a way that lasts from one commit to the next."""

import json
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

from graphsafe.model import Finding
from graphsafe.report.places import repository_path


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:32]


def fingerprints(findings: Iterable[Finding]) -> dict[Finding, str]:
    """No line number takes part, nor the working directory. Equal findings are numbered."""
    seen: Counter[tuple[str, ...]] = Counter()
    named = {}
    for finding in sorted(findings, key=lambda f: (f.path, f.cell or 0, f.line, f.column)):
        code = "".join(finding.source.split())
        key = finding.rule, repository_path(finding.path), finding.function, code
        seen[key] += 1
        named[finding] = digest(*key, seen[key])
    return named
