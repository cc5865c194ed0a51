"""Time training from files beside stock Keras and tuned PyTorch.

    python benchmarks/training.py CLASS_FOLDERS --network alexnet --peer-python PYTHON_WITH_TORCHVISION

All train the same network at the same resolution and batch with SGD and momentum, on random crops and
reflections, each in a new process. The figure is the speed of the second epoch, so nobody pays for start-up
or compilation.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NETWORKS = {"alexnet": (227, 128), "resnet50": (224, 32)}  # input side, batch
RATE = 0.001


def ours(network, folder):
    import kerasrepr

    side, batch = NETWORKS[network]
    plain = {"muon_rate": 0, "nesterov": False, "crop": "random", "color_noise": 0, "label_smoothing": 0}
    run = kerasrepr.train(
        network, folder, folder / "run", image_size=side, epochs=2, batch_size=batch, rate=RATE, **plain
    )
    with (run.folder / "history.csv").open() as file:
        return float(list(csv.DictReader(file))[-1]["images_per_second"])


def stock_keras(network, folder):
    """`image_dataset_from_directory` and a float32 `fit`."""
    import keras
    import tensorflow as tf
    from keras import layers

    side, batch = NETWORKS[network]
    data = keras.utils.image_dataset_from_directory(
        folder / "train", image_size=(256, 256), batch_size=None, verbose=False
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
    model.compile(keras.optimizers.SGD(RATE, 0.9), "sparse_categorical_crossentropy")
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(data, epochs=2, verbose=0, shuffle=False, callbacks=[clock])
    return images / (ends[1] - ends[0])


def tuned_pytorch(network, folder, compiled=False):
    """bfloat16, channels last, fused SGD and persistent worker processes."""
    import torch
    from torch import nn
    from torchvision import datasets, models
    from torchvision.transforms import v2

    side, batch = NETWORKS[network]
    steps = [v2.Resize(256), v2.RandomCrop(side), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    images = datasets.ImageFolder(folder / "train", v2.Compose(steps))
    loader = torch.utils.data.DataLoader(images, batch, shuffle=True, num_workers=2, persistent_workers=True)

    def conv(*arguments, **options):
        return nn.Conv2d(*arguments, **options), nn.ReLU(inplace=True)

    class Norm(nn.Module):
        """LRN as kerasrepr computes it, since `nn.LocalResponseNorm` is very slow in this layout."""

        def forward(self, x):
            channel = torch.arange(x.shape[1])
            band = 1e-4 * ((channel[:, None] - channel).abs() <= 2)
            root = (2 + nn.functional.conv2d(x * x, band[..., None, None])).rsqrt()
            return x * root * root.sqrt()

    def norm_and_pool():
        return Norm(), nn.MaxPool2d(3, 2)

    if network == "resnet50":
        model = models.resnet50(num_classes=len(images.classes))
    else:
        body = [*conv(3, 96, 11, 4), *norm_and_pool(), *conv(96, 256, 5, 1, 2, groups=2), *norm_and_pool()]
        body += [*conv(256, 384, 3, 1, 1), *conv(384, 384, 3, 1, 1, groups=2)]
        body += [*conv(384, 256, 3, 1, 1, groups=2), nn.MaxPool2d(3, 2), nn.Flatten()]
        for width in (9216, 4096):
            body += [nn.Linear(width, 4096), nn.ReLU(inplace=True), nn.Dropout(0.5)]
        model = nn.Sequential(*body, nn.Linear(4096, len(images.classes)))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), RATE, 0.9, fused=True)
    forward = torch.compile(model) if compiled else model
    for _ in range(2):
        started = time.perf_counter()
        for x, y in loader:
            with torch.autocast("cpu", torch.bfloat16):
                outputs = forward(x.to(memory_format=torch.channels_last) / 58 - 2)
            nn.functional.cross_entropy(outputs.float(), y).backward()
            optimizer.step()
            optimizer.zero_grad()
    return len(images) / (time.perf_counter() - started)


CONTENDERS = {
    "kerasrepr": ours,
    "stock Keras": stock_keras,
    "tuned PyTorch": tuned_pytorch,
    "tuned PyTorch, compiled": lambda network, folder: tuned_pytorch(network, folder, compiled=True),
}


def sample(source, count, folder):
    """Link `count` training images, and a few more that kerasrepr validates on."""
    files = sorted(source.glob("*/*"))
    chosen = [files[step * len(files) // count] for step in range(count)]
    spare = {file.parent: file for file in sorted(set(files) - set(chosen))}.values()
    for split, group in (("train", chosen), ("val", spare)):
        for file in group:
            (link := folder / split / file.parent.name / file.name).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--network", choices=NETWORKS, default="alexnet")
    parser.add_argument("--steps", type=int, default=6, help="per epoch")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--contender", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        return print(CONTENDERS[options.contender](options.network, options.folder))

    with tempfile.TemporaryDirectory() as scratch:
        sample(options.folder, options.steps * NETWORKS[options.network][1], Path(scratch))
        own = None
        for name in CONTENDERS:
            python = options.peer_python if "PyTorch" in name else sys.executable
            command = [python, __file__, scratch, "--network", options.network, "--contender", name]
            started = time.perf_counter()
            speed = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            own = own or speed
            seconds = time.perf_counter() - started
            print(
                f"{name:26}{speed:7.1f} images/s  ours is {own / speed:.2f}x  {seconds:4.0f} s in all",
                flush=True,
            )


if __name__ == "__main__":
    main()
