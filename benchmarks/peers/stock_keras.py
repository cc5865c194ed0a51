"""Stock Keras training: `image_dataset_from_directory` and a float32 `fit`."""

import time

import keras
import tensorflow as tf
from keras import layers


def train(network, folder, side, batch, rate):
    """Train AlexNet or ResNet-50 for two epochs, and return the speed of the second."""
    data = keras.utils.image_dataset_from_directory(
        f"{folder}/train", image_size=(256, 256), batch_size=None, verbose=False
    )
    classes, images = len(data.class_names), len(data.file_paths)

    def conv(x, filters, size, groups=1):
        # `Conv2D(groups=2)` would go through XLA, which is slower on a CPU.
        parts = keras.ops.split(x, groups, axis=-1)
        parts = [layers.Conv2D(filters // groups, size, padding="same", activation="relu")(p) for p in parts]
        return layers.concatenate(parts)

    def norm_and_pool(x):
        x = layers.Lambda(lambda x: tf.nn.local_response_normalization(x, 2, 2.0, 1e-4, 0.75))(x)
        return layers.MaxPooling2D(3, 2)(x)

    def augment(x, y):
        return tf.image.random_flip_left_right(tf.image.random_crop(x, (side, side, 3))), y

    data = data.map(augment, tf.data.AUTOTUNE).batch(batch).prefetch(tf.data.AUTOTUNE)
    inputs = keras.Input((side, side, 3))
    x = layers.Rescaling(1 / 58, -2)(inputs)
    if network == "resnet50":
        x = keras.applications.ResNet50(weights=None, classes=classes)(x)
    else:
        # On all 128 images at once, TensorFlow's float32 gradient of this layer takes over a minute.
        conv1 = layers.Conv2D(96, 11, 4, activation="relu")
        x = layers.concatenate([norm_and_pool(conv1(half)) for half in keras.ops.split(x, 2)], axis=0)
        x = norm_and_pool(conv(x, 256, 5, groups=2))
        x = conv(conv(conv(x, 384, 3), 384, 3, groups=2), 256, 3, groups=2)
        x = layers.Flatten()(layers.MaxPooling2D(3, 2)(x))
        for _ in range(2):
            x = layers.Dropout(0.5)(layers.Dense(4096, "relu")(x))
        x = layers.Dense(classes, "softmax")(x)
    model = keras.Model(inputs, x)
    model.compile(keras.optimizers.SGD(rate, 0.9), "sparse_categorical_crossentropy")
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(data, epochs=2, verbose=0, shuffle=False, callbacks=[clock])
    return images / (ends[1] - ends[0])
