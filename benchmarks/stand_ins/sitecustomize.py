"""Answer the imports of Keras's datasets with small synthetic ones, so that nothing is downloaded."""

import importlib.util
import sys
from pathlib import Path

DATASETS = ("mnist", "fashion_mnist", "boston_housing")


class Finder:
    def find_spec(self, name, path, target=None):
        package, _, last = name.rpartition(".")
        if package == "keras.src.datasets" and last in DATASETS:
            return importlib.util.spec_from_file_location(name, Path(__file__).with_name("data.py"))
        return None


sys.meta_path.insert(0, Finder())
