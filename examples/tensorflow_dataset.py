"""Trains a Keras model on a stream: python tensorflow_dataset.py X.npy Y.npy"""

import sys

import glmfeed
import tensorflow as tf


def train(features: str, labels: str) -> float:
    batches = glmfeed.stream(features, labels=labels, batch_rows=256, shuffle=True, producers=2)
    first = next(batches)
    batches.set_epoch(0)
    # TensorFlow calls the generator anew for each epoch.
    dataset = tf.data.Dataset.from_generator(
        lambda: ((batch["x"], batch["y"]) for batch in batches),
        output_signature=tuple(
            tf.TensorSpec((None, *first[name].shape[1:]), first[name].dtype) for name in "xy"
        ),
    ).apply(tf.data.experimental.assert_cardinality(len(batches)))
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])
    model.compile(tf.keras.optimizers.Adam(0.05), "mse")
    return float(model.fit(dataset, epochs=5, verbose=0).history["loss"][-1])


if __name__ == "__main__":
    print(train(*sys.argv[1:]))
