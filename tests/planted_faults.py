"""Trains a small model once for each planted fault, and writes each run's output to a folder."""

import json
import os
import sys
import traceback

import keras
import numpy as np
import tensorflow as tf


class FixedBatch(keras.layers.Layer):
    def call(self, x):
        return tf.reshape(x, (32, 784))

    def compute_output_shape(self, shape):
        return shape[0], 784


def train(fault, jit):
    rng = np.random.default_rng(0)
    x, y = rng.random((80, 28, 28, 1), np.float32), rng.integers(0, 10, 80)
    shape, layers, units, loss, fit = (28, 28, 1), [keras.layers.Flatten()], 10, "sparse_categorical_crossentropy", {}
    if fault == "last_batch":
        layers = [FixedBatch()]
    elif fault == "channels":
        shape = (28, 28, 3)
    elif fault == "image_size":
        shape = (32, 32, 1)
    elif fault == "one_hot_labels":
        y = np.eye(10)[y]
    elif fault == "integer_labels":
        loss = "categorical_crossentropy"
    elif fault == "class_count":
        y, loss, units = np.eye(10)[y], "categorical_crossentropy", 7
    elif fault == "label_range":
        y[:] = 10
    elif fault == "nan_input":
        x[:] = np.nan
    elif fault == "too_small":
        layers = [keras.layers.MaxPool2D(16), keras.layers.Conv2D(2, 3), *layers]
    elif fault == "missing_axis":
        layers = [keras.layers.LSTM(2)]
    elif fault == "huge_weight":
        units = 10**10
    elif fault == "steps":
        fit = {"steps_per_epoch": 10}
    data = tf.data.Dataset.from_tensor_slices((x, y))
    if fault == "bytes_dtype":
        raw = tf.data.Dataset.from_tensor_slices(([image.tobytes() for image in x], y))
        data = raw.map(
            lambda image, label: (tf.cast(tf.reshape(tf.io.decode_raw(image, tf.uint8), shape), "float32"), label)
        )
    model = keras.Sequential([keras.Input(shape), *layers, keras.layers.Dense(units, activation="softmax")])
    model.compile("sgd", loss, jit_compile=jit)
    model.fit(data.batch(32), epochs=2, verbose=2, **fit)


if __name__ == "__main__":
    # One process for all of them, since importing TensorFlow takes longer than every fit together.
    for fault, jit in json.loads(sys.argv[1]):
        with open(os.path.join(sys.argv[2], f"{fault}-{jit}.log"), "w") as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
            try:
                train(fault, jit)
            except Exception:
                traceback.print_exc()
            sys.stdout.flush()
