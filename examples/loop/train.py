import numpy as np
import tensorflow as tf
from tensorflow import keras

rng = np.random.default_rng(0)
points = rng.normal(size=(2048, 8)).astype("float32")
labels = (points[:, 0] * points[:, 1] > 0).astype("int32")

model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(2)])
optimizer = keras.optimizers.Adam(0.01)
cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

for epoch in range(20):
    for start in range(0, len(points), 32):
        x, y = points[start : start + 32], labels[start : start + 32]
        with tf.GradientTape() as tape:
            loss = cross_entropy(y, model(x, training=True))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    print(f"epoch {epoch}: loss {float(loss):.4f}")
