"""A convolutional autoencoder with its own eager training and evaluation steps."""

import numpy as np
import tensorflow as tf
from tensorflow import keras


def build_model():
    return keras.Sequential(
        [
            keras.Input((16, 16, 1)),
            keras.layers.Conv2D(8, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(256, activation="sigmoid"),
            keras.layers.Reshape((16, 16, 1)),
        ]
    )


def train_step(model, optimizer, images):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(images, training=True) - images))
    gradients = tape.gradient(loss, model.trainable_variables)
    gradients = [tf.clip_by_norm(gradient, 1.0) for gradient in gradients]
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss.numpy()


def eval_step(model, images):
    error = np.mean((model(images).numpy() - images.numpy()) ** 2)
    return -10 * np.log10(error)


def main():
    keras.utils.set_random_seed(0)
    pixels = np.random.default_rng(0).random((2560, 16, 16, 1)).astype(np.float32)
    train = tf.data.Dataset.from_tensor_slices(pixels[:2048]).batch(32)
    held_out = tf.data.Dataset.from_tensor_slices(pixels[2048:]).batch(32)
    model, optimizer = build_model(), keras.optimizers.Adam(1e-3)
    for _ in range(4):
        losses = [train_step(model, optimizer, images) for images in train]
        decibels = [eval_step(model, images) for images in held_out]
    return [float(np.mean(losses)), float(np.mean(decibels))]
