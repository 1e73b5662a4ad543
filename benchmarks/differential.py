"""Execute generated programs before and after the safe changes of `fix` and `migrate`.

    python benchmarks/differential.py --programs 2000 --first-seed 1000
    python benchmarks/differential.py --programs 1 --first-seed 1234 --show

The exit code is 1 if a change made a difference. tests/differential has the generator.
"""

import argparse
import collections
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# First on the path, since this script has the name of the package.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
from differential.trial import run_trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each wrong program and its diff")
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.programs)
    counts: collections.Counter[str] = collections.Counter()
    # TensorFlow does not survive a fork.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        trials = pool.map(run_trial, seeds)
        for seed in seeds:
            try:
                trial = next(trials)
            except Exception as error:
                pool.shutdown(cancel_futures=True)
                error.add_note(f"The seed was {seed}.")
                raise
            counts.update(change.command for change in trial.changes)
            counts.update(changed=bool(trial.changes), different=bool(trial.faults))
            for fault in trial.faults:
                print(trial.details(fault) if arguments.show else trial.headline(fault), flush=True)
    print(
        f"{len(seeds)} programs, {counts['changed']:d} changed ({counts['fix']} by fix, "
        f"{counts['migrate']} by migrate), {counts['different']:d} with a difference"
    )
    return 1 if counts["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
