"""A classifier whose focal loss and F1 metric use NumPy, so that it is compiled to run eagerly."""

import numpy as np
import tensorflow as tf
from tensorflow import keras


def focal_loss(y_true, y_pred):
    positive_share = float(y_true.numpy().mean())
    weights = y_true * (1 - positive_share) + (1 - y_true) * positive_share
    likelihood = tf.clip_by_value(y_true * y_pred + (1 - y_true) * (1 - y_pred), 1e-6, 1.0)
    return -weights * (1 - likelihood) ** 2 * tf.math.log(likelihood)


def f1(y_true, y_pred):
    truth, guess = y_true.numpy() > 0.5, y_pred.numpy() > 0.5
    hits = np.sum(truth & guess)
    if hits == 0:
        return 0.0
    return 2 * hits / (truth.sum() + guess.sum())


def main():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4096, 32)).astype(np.float32)
    y = (x[:, :1] * x[:, 1:2] > 0.5).astype(np.float32)
    model = keras.Sequential(
        [
            keras.Input((32,)),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile(optimizer="adam", loss=focal_loss, metrics=[f1], run_eagerly=True)
    history = model.fit(x, y, batch_size=64, epochs=5, shuffle=False, verbose=0).history
    return [history["loss"][-1], history["f1"][-1]]
