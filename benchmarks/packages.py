"""The pinned PyPI packages that the benchmarks read."""

import subprocess
import sys
from pathlib import Path

PINS = {
    "dm-sonnet": "2.0.2",
    "keras-cv": "0.9.0",
    "tensorflow-addons": "0.23.0",
    "tensorflow-probability": "0.25.0",
    "tf-agents": "0.19.0",
    "transformers": "4.44.2",
}


def download(folder, name):
    """Unpack a package into `folder`, unless it is there already."""
    target = Path(folder, name)
    if not target.exists():
        options = ["-q", "--no-deps", "--no-compile", "--target", target]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, f"{name}=={PINS[name]}"], check=True
        )
    return target


def tool(name):
    """A command of this environment."""
    return str(Path(sys.executable).with_name(name))
