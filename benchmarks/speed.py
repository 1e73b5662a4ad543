"""CPU time of `graphsafe check` beside ast.parse, ruff and pyupgrade, and how it scales."""

import argparse
import compileall
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packages import download, tool

import graphsafe

PARSE = "import ast, sys\nfor name in sys.argv[1:]: ast.parse(open(name, 'rb').read())"
CHECK = [tool("graphsafe"), "check"]


def cpu_seconds(command, folder, repeats=1):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(repeats):
        start = used()
        done = subprocess.run(command, cwd=folder, capture_output=True)
        if done.returncode > 1:
            sys.exit(done.stderr.decode())
        times.append(used() - start)
    return min(times)


def peers(package, scratch):
    copy = shutil.copytree(package, Path(scratch, package.name))  # pyupgrade rewrites its files
    files = [str(path.relative_to(copy)) for path in copy.rglob("*.py")]
    seconds = {
        "ast.parse": cpu_seconds([sys.executable, "-c", PARSE, *files], copy),
        "ruff": cpu_seconds([tool("ruff"), "check", "--isolated", "--no-cache", "."], copy),
        "graphsafe": cpu_seconds(CHECK, copy),
        "pyupgrade": cpu_seconds([tool("pyupgrade"), *files], copy),
    }
    cells = ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items())
    print(
        f"{package.name}: {cells}; graphsafe / pyupgrade = {seconds['graphsafe'] / seconds['pyupgrade']:.2f}"
    )


def deep_chain(size):
    steps = "".join(
        f"def f{n}(x):\n    y = tf.abs(x) + {n}\n    return f{n + 1}(y)\n" for n in range(size)
    )
    return f"{steps}def f{size}(x):\n    return x.numpy()\ntf.function(f0)(tf.ones(2))\n"


def many_callers(size):
    callers = "".join(
        f"@tf.function\ndef f{n}(x):\n    return helper(tf.ones({n + 1}), {n})\n"
        for n in range(size)
    )
    return f"def helper(x, n):\n    return x.numpy() + n\n{callers}"


def many_findings(size):
    return "".join(
        f"@tf.function\ndef f{n}():\n    return tf.ones(2).numpy() + {n}\n" for n in range(size)
    )


def scaling(scratch):
    """Start-up is taken off, since it would flatter the larger size."""
    for program, size in ((deep_chain, 140), (many_callers, 300), (many_findings, 100)):
        seconds = []
        for count in (1, size, 10 * size):
            folder = Path(scratch, f"{program.__name__}-{count}")
            folder.mkdir()
            Path(folder, "a.py").write_text("import tensorflow as tf\n" + program(count))
            seconds.append(cpu_seconds(CHECK, folder, repeats=5))
        net = (seconds[2] - seconds[0]) / (seconds[1] - seconds[0])
        print(
            f"{program.__name__}, 10 times the code: {seconds[2] / seconds[1]:.1f}x the time, {net:.1f}x without start-up"
        )


def start_up(scratch):
    folder = shutil.copytree(Path(__file__).parent.parent / "examples/shop", Path(scratch, "shop"))
    subprocess.run([tool("graphsafe"), "fix"], cwd=folder, capture_output=True, check=True)
    bare = cpu_seconds([sys.executable, "-c", "pass"], folder, repeats=20)
    print(
        f"one clean file: {cpu_seconds([*CHECK, 'features.py'], folder, repeats=20) / bare:.1f}x a bare interpreter's start"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the packages are, or are to be downloaded")
    folder = parser.parse_args().folder
    compileall.compile_dir(Path(graphsafe.__file__).parent, quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as scratch:
        start_up(scratch)
        scaling(scratch)
        for name in ("tensorflow-addons", "tf-agents", "tensorflow-probability"):
            peers(download(folder, name), scratch)
