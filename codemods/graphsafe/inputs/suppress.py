"""Read `# graphsafe: ...` comments."""

import contextlib
import io
import re
import tokenize
from dataclasses import dataclass, field

_DIRECTIVE = re.compile(r"#\s*graphsafe:\s*(ignore-file|ignore|traced)\b(?:\s*\[([^\]]*)\])?")
EVERY_RULE = "*"


@dataclass
class Directives:
    ignored_in_file: set[str] = field(default_factory=set)
    ignored_by_line: dict[int, set[str]] = field(default_factory=dict)
    traced_lines: set[int] = field(default_factory=set)

    def ignores(self, rule: str, first_line: int, last_line: int) -> bool:
        names = self.ignored_in_file.union(
            *(self.ignored_by_line.get(line, ()) for line in range(first_line, last_line + 1))
        )
        return rule in names or EVERY_RULE in names


def read_directives(text: str) -> Directives:
    """A comment on a line of its own belongs to the next line of code."""
    directives = Directives()
    if "graphsafe:" not in text:
        return directives
    lines = text.split("\n")
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            match = _DIRECTIVE.search(token.string) if token.type == tokenize.COMMENT else None
            if not match:
                continue
            line = token.start[0]
            while line < len(lines) and lines[line - 1].lstrip().startswith("#"):
                line += 1
            names = set(re.findall(r"[\w-]+", match[2] or "")) or {EVERY_RULE}
            if match[1] == "traced":
                directives.traced_lines.add(line)
            elif match[1] == "ignore":
                directives.ignored_by_line.setdefault(line, set()).update(names)
            else:
                directives.ignored_in_file |= names
    return directives
