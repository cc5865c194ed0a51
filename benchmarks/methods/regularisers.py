"""The regularisers beside plain training, with few images per class.

kerasrepr train alexnet --data DATA/cifar10 --out ALEXNET
python -m benchmarks.methods.regularisers DATA OUT ALEXNET
"""

from dataclasses import replace

import numpy as np
from PIL import Image

from benchmarks.methods.paired import Experiment, arguments, divided, draw, report
from kerasrepr.data import load_images
from kerasrepr.data.imageset import texts
from kerasrepr.data.resize import resize

DECAY = {"decay": 0.005, "muon_decay": 0.3}  # the small recipe's
PLAIN = [{}, DECAY, {**DECAY, "decay": 0.02}, {**DECAY, "rate": 0.03}]


def settings(method, option, *values, **fixed):
    return [{"method": method, **fixed, option: value} for value in values]


def cifar(data):
    """Return the labelled images, and 5,000 others from the training split."""
    images = load_images(data / "cifar10")
    (train, others), (val, test) = draw(images, "train", 300, 500), draw(images, "test", 200, 300)
    return divided(images, train=train, val=val, test=test), images.take(others)


def from_scratch(data):
    def drops(method, *values, **fixed):
        return [
            *settings(method, "drop", *values, **fixed),
            {"method": method, "drop": 0.2, **fixed, **DECAY},
        ]

    return Experiment(
        "From scratch: LeNet-5, CIFAR-10, 50 per class",
        "lenet5",
        cifar(data)[0],
        {"per_class": 50, "epochs": 150, "batch_size": 64},
        {
            "plain": PLAIN,
            "dropconnect": drops("dropconnect", 0.3, 0.5, 0.7),
            "guided-dropout": drops("guided-dropout", 0.1, 0.2, 0.5),
            "guided-dropout, top-k": drops("guided-dropout", 0.1, 0.2, 0.5, variant="top-k"),
            "ssf": [
                {"method": "ssf", "per": per, **more} for per in ("slice", "filter") for more in ({}, DECAY)
            ],
        },
        fresh_seeds=range(4, 10),
    )


def from_weights(data, out, weights):
    images = load_images(data / "imagenette")
    (train,), (val, test) = draw(images, "train", 60), draw(images, "val", 130, 220)
    (folder := out / "imagenette-32").mkdir(parents=True, exist_ok=True)
    small = [folder / f"{row}.png" for row in range(len(images))]
    for row in np.concatenate([train, val, test]):  # as the model would, but once for all the runs
        if not small[row].exists():
            Image.fromarray(resize(images.image(row), (32, 32), "bilinear")).save(small[row])
    rates = (0.003, 0.01)
    variants = {"fine-tuning": settings(None, "rate", *rates), "ssf": settings("ssf", "rate", *rates)}
    return Experiment(
        "From weights: AlexNet trained on CIFAR-10, Imagenette at 32 pixels, 10 per class",
        "alexnet",
        divided(replace(images, paths=texts(map(str, small))), train=train, val=val, test=test),
        {"per_class": 10, "epochs": 61, "batch_size": 32},
        variants,
        {variant: {"weights": weights} for variant in variants},
    )


if __name__ == "__main__":
    options = arguments(__doc__, "weights")
    report([from_scratch(options.data), from_weights(options.data, options.out, options.weights)], options)
