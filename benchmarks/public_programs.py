"""Take ten public programs through `migrate --run`, with no edit, and report each.

    python benchmarks/public_programs.py CLONES PYTHON [WORD...]

CLONES holds the three repositories, and PYTHON has TensorFlow 2.15, since the programs use Keras 2.
stand_ins/ takes the place of their downloads, of gym, of wandb and of matplotlib.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

TARGET = 3
# Each with the rows of its data, or the episodes of its agent.
PROGRAMS = {
    "DeepRL-TensorFlow2/A2C/A2C_Discrete.py": 12,
    "DeepRL-TensorFlow2/PPO/PPO_Continuous.py": 12,
    "DeepRL-TensorFlow2/DRQN/DRQN_Discrete.py": 8,
    "TensorFlow-2.x-Tutorials/03-Play-with-MNIST/main.py": 6400,
    "TensorFlow-2.x-Tutorials/04-Linear-Regression/main.py": 404,
    "TensorFlow-2.x-Tutorials/05-FashionMNIST/mnist_Seqential_gradient.py": 10000,
    "TensorFlow-2.x-Tutorials/*/lesson27-*/fashionmnist_layer.py": 6400,
    "TensorFlow-2.x-Tutorials/*/lesson30-*/metrics.py": 12800,
    "TensorFlow-Examples/tensorflow_v2/notebooks/2_BasicModels/logistic_regression.ipynb": 6400,
    "TensorFlow-Examples/tensorflow_v2/notebooks/3_NeuralNetworks/neural_network.ipynb": 6400,
}


def migrated(program, size, python):
    folders = [str(Path(__file__).resolve().with_name("stand_ins")), os.environ.get("PYTHONPATH")]
    added = {
        "STAND_IN_SIZE": str(size),
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "PATH": f"{Path(python).absolute().parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = [program.name] if program.suffix == ".ipynb" else ["python", program.name]
    tool = [sys.executable, "-m", "graphsafe", "migrate", "--keras=2", "--format=json", "--run"]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(program, folder)
        done = subprocess.run(
            [*tool, "--", *command],
            cwd=folder,
            env=os.environ | added,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{program}: {done.stderr[-2000:]}")
    return json.loads(done.stdout)


def main(clones, python, *words):
    speedups = []
    for pattern, size in PROGRAMS.items():
        if words and not any(word in pattern for word in words):
            continue
        report = migrated(next(Path(clones).glob(pattern)), size, python)
        program, escapes = report["program"] or {}, report["escapes"]
        kept = [escape["held_by"]["reason"] for escape in escapes if escape["status"] == "kept"]
        speedups.append(program.get("speedup", 1.0))
        removed = f"{len(escapes) - len(kept)} of {len(escapes)} removed"
        print(pattern, removed, f"{report['runs']} runs", program, *kept, sep=" | ", flush=True)
    print(f"geometric mean {geometric_mean(speedups):.2f}, lowest {min(speedups):.2f}")
    return geometric_mean(speedups) < TARGET or min(speedups) < 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
