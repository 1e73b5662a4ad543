"""A spend model that works, but eagerly. `graphsafe migrate` moves it into graphs."""

import json

import numpy as np
import tensorflow as tf
from tensorflow import keras


def read_prices(record):
    return np.float32(json.loads(record))


def features_of(prices):
    values = prices.numpy()
    return np.log1p(values), values.sum()


def prepare(record):
    prices = tf.ensure_shape(tf.numpy_function(read_prices, [record], tf.float32), [3])
    features, spend = tf.py_function(features_of, [prices], [tf.float32, tf.float32])
    return tf.ensure_shape(features, [3]), tf.reshape(spend, [1])


def within_one(y_true, y_pred):
    return np.mean(np.abs(y_true.numpy() - y_pred.numpy()) < 1.0)


def main():
    records = [json.dumps([n % 5, n % 3, 1.5]) for n in range(256)]
    dataset = tf.data.Dataset.from_tensor_slices(records).map(prepare).batch(32)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", loss="mse", metrics=[within_one], run_eagerly=True)
    model.fit(dataset, epochs=3, verbose=0)


if __name__ == "__main__":
    main()
