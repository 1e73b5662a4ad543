"""Migrate the programs in programs/ with no edit by hand, and time each beside its original.

A time is that of a whole `main()` in a fresh process, so building the model and tracing count.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

ROUNDS = 3
TARGET = 2.5
TIMER = """\
import json, time
import program
start = time.perf_counter()
result = program.main()
print(json.dumps([time.perf_counter() - start, result]))
"""


def output(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{folder.name}: {done.stderr[-2000:]}")
    return json.loads(done.stdout)


def speed_up(program, scratch):
    before, after = (Path(scratch, f"{program.stem}-{form}") for form in ("before", "after"))
    for folder in (before, after):
        folder.mkdir()
        shutil.copy(program, folder / "program.py")
    escapes = output(after, "-m", "graphsafe", "migrate", "--format", "json")["escapes"]
    if not escapes or any(escape["status"] == "kept" for escape in escapes):
        sys.exit(f"{program.name} was not migrated: {escapes}")
    runs = [[output(folder, "-c", TIMER) for folder in (before, after)] for _ in range(ROUNDS)]
    (_, old), (_, new) = runs[0]
    if not all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(old, new, strict=True)):
        sys.exit(f"{program.name} gives {new} after its migration, and {old} before")
    eager, graph = (min(seconds for seconds, _ in form) for form in zip(*runs, strict=True))
    print(f"{program.name:20} {eager:6.2f} s {graph:6.2f} s {eager / graph:6.1f}x", flush=True)
    return eager / graph


def main():
    with tempfile.TemporaryDirectory() as scratch:
        programs = sorted(Path(__file__).with_name("programs").glob("*.py"))
        ratios = [speed_up(program, scratch) for program in programs]
    mean = geometric_mean(ratios)
    print(f"geometric mean {mean:.1f}x (target: {TARGET}x, and none below 1)")
    return int(mean < TARGET or min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
