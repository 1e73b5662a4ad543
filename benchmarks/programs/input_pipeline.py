"""Sensor windows whose label and features are computed in NumPy, behind a py_function."""

import numpy as np
import tensorflow as tf

ACTIVITIES = {"walk": 0, "run": 1, "cycle": 2, "rest": 3}


def featurise(path, window):
    label = ACTIVITIES[path.numpy().decode().split("/")[-2]]
    samples = window.numpy()
    scaled = (samples - samples.mean(axis=0)) / (samples.std(axis=0) + 1e-6)
    energies = []
    for sample in scaled:
        energies.append(np.sum(sample * sample))
    return np.clip(scaled, -3, 3), np.log1p(np.array(energies)), label


def prepare(path, window):
    scaled, energy, label = tf.py_function(
        featurise, [path, window], [tf.float32, tf.float32, tf.int32]
    )
    scaled.set_shape([64, 3])
    energy.set_shape([64])
    label.set_shape([])
    return {"scaled": scaled, "energy": energy}, label


def main():
    windows = np.random.default_rng(0).normal(size=(4000, 64, 3)).astype(np.float32)
    names = list(ACTIVITIES)
    paths = [f"recordings/{names[i % 4]}/{i}.csv" for i in range(4000)]
    dataset = tf.data.Dataset.from_tensor_slices((paths, windows)).map(prepare).batch(64)
    energy = labels = 0.0
    for _ in range(3):
        for features, label in dataset:
            energy += float(tf.reduce_mean(features["energy"]))
            labels += float(tf.reduce_sum(label))
    return [energy, labels]
