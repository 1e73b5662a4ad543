"""CPU time and memory of each command, beside pyupgrade and beside a cold `check`."""

import argparse
import asyncio
import compileall
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from packages import download, tool

import graphsafe

GRAPHSAFE = tool("graphsafe")
EDITS, REPEATS = 20, 2
_RETURN = re.compile(r"(?m)^( +)return ")


def cost(command, folder):
    """CPU seconds, and the peak of resident megabytes."""
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{command[:3]} ended with {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def edits(folder):
    """Files that use TensorFlow, drawn at random, each with one more line in one function."""
    rng = random.Random(0)
    texts = {path: path.read_text("utf-8") for path in sorted(folder.rglob("*.py"))}
    used = [p for p, text in texts.items() if "import tensorflow" in text and _RETURN.search(text)]
    for path in rng.sample(used, EDITS):
        text, found = texts[path], rng.choice(list(_RETURN.finditer(texts[path])))
        yield path, text, f"{text[: found.start()]}{found[1]}edited = 1\n{text[found.start() :]}"


def after_edits(folder, cache):
    cost([GRAPHSAFE, "check"], folder)
    charted = shutil.copytree(cache, cache.with_name(f"{folder.name}-cache"))
    for path, before, after in edits(folder):
        path.write_text(after, "utf-8")
        yield cost([GRAPHSAFE, "check", path], folder)[0]
        path.write_text(before, "utf-8")
        shutil.copytree(charted, cache, dirs_exist_ok=True)


async def in_server(folder):
    """Seconds from each edit to its diagnostics, once the server has read the project."""
    from lsprotocol import types
    from pygls.lsp.client import LanguageClient

    client, published, seconds = LanguageClient("speed", "1"), asyncio.Queue(), []
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: published.put_nowait(p))

    async def answered(uri, version):
        while (params := await published.get()).uri != uri or params.version != version:
            pass

    async def typed(uri, version, text):
        document = types.VersionedTextDocumentIdentifier(version, uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        await answered(uri, version)

    await client.start_io(GRAPHSAFE, "server", cwd=folder)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    for path, before, after in edits(folder):
        item = types.TextDocumentItem(path.as_uri(), "python", 0, before)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await answered(item.uri, 0)
        start = time.monotonic()
        await typed(item.uri, 1, after)
        seconds.append(time.monotonic() - start)
        await typed(item.uri, 2, before)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return seconds


def spread(seconds, cold):
    ratios = sorted(each / cold for each in seconds)
    return (
        f"median {median(ratios):.3f}, mean {sum(ratios) / len(ratios):.2f}, worst {ratios[-1]:.2f}"
    )


def whole_runs(package, scratch):
    """The least cost of each command, over runs that take turns."""
    costs = defaultdict(list)
    for _ in range(REPEATS):
        folder = shutil.copytree(package, scratch / "whole")
        files = [path.relative_to(folder) for path in folder.rglob("*.py")]
        for command in (
            [GRAPHSAFE, "check", "--no-cache"],
            [GRAPHSAFE, "fix", "--unsafe", "--diff", "--no-cache"],
            [GRAPHSAFE, "migrate", "--unsafe", "--diff"],
            [tool("pyupgrade"), "--exit-zero-even-if-changed", *files],  # last, since it writes
        ):
            costs[command[1]].append(cost(command, folder))
        shutil.rmtree(folder)
    return map(min, costs.values())


def measure(package, scratch):
    folder, cache = shutil.copytree(package, scratch / package.name), scratch / "cache"
    os.environ["XDG_CACHE_HOME"] = str(cache)
    (cold, memory), (fix, fix_memory), (migrate, _), (peer, _) = whole_runs(package, scratch)
    print(f"{package.name}: a cold check takes {cold:.1f} s and {memory:.0f} MB.")
    print(f"  to pyupgrade {cold / peer:.2f}. To a cold check:")
    print(f"  fix --unsafe {fix / cold:.2f}, its memory {fix_memory / memory:.2f}")
    print(f"  migrate --unsafe {migrate / cold:.2f}")
    print(f"  check of one edited file: {spread(after_edits(folder, cache), cold)}")
    print(f"  an edit in the server: {spread(asyncio.run(in_server(folder)), cold)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the packages are, or are to be downloaded")
    wanted = ["tf-agents", "tensorflow-probability", "transformers"]
    parser.add_argument("packages", nargs="*", default=wanted)
    options = parser.parse_args()
    compileall.compile_dir(Path(graphsafe.__file__).parent, quiet=1)  # as pip does when it installs
    for name in options.packages:
        with tempfile.TemporaryDirectory() as scratch:
            measure(download(options.folder, name), Path(scratch).resolve())
