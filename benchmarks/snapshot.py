"""Record what graphsafe says of many programs, to show that a refactoring changed nothing.

    python benchmarks/snapshot.py before [PROJECT ...]     # then change the code
    python benchmarks/snapshot.py after [PROJECT ...]
    diff -r before after

Without projects it takes the fixtures. A project is read, and never written.
"""

import argparse
import contextlib
import io
import multiprocessing
import sys
from pathlib import Path

from graphsafe import cli

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import support

COMMANDS = (
    ("check", "--format", "json"),
    ("fix", "--unsafe", "--diff"),
    ("migrate", "--unsafe", "--diff"),
    ("migrate", "--unsafe", "--diff", "--format", "json"),
)


def transcript(entries: list[str]) -> bytes:
    """The output of each command in the current folder."""
    captured = io.BytesIO()
    stream = io.TextIOWrapper(captured, "utf-8", write_through=True)
    with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        for command in COMMANDS:
            options = [f"--entry={entry}" for entry in entries if command[0] == "migrate"]
            print("$ graphsafe", *command)
            print("exit", cli.main([*command, *options]))
    return captured.getvalue()


def record(program: Path | support.Fixture) -> tuple[str, bytes]:
    if isinstance(program, Path):
        with contextlib.chdir(program):
            return program.name, transcript([])
    files = program.files("before")
    with support.project(files):
        return str(program).replace("/", "."), transcript(support.entries(files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", type=Path, help="the folder to write a file per program to")
    parser.add_argument("projects", type=Path, nargs="*")
    options = parser.parse_args()
    programs = [path.resolve() for path in options.projects] or [
        *support.fixtures(),
        *support.fixtures("fixtures/migrate"),
    ]
    options.output.mkdir(parents=True, exist_ok=True)
    with multiprocessing.Pool(2) as pool:
        for name, text in pool.imap_unordered(record, programs):
            (options.output / f"{name}.txt").write_bytes(text)


if __name__ == "__main__":
    main()
