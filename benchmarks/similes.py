"""How long a study's similes take, and whether photographs bear out the ties that the network names.

Usage: python benchmarks/similes.py SOURCE PHOTOS

PHOTOS holds one photograph of each ImageNet class, with names that sort in class order. A tie is scored by
the percentile of its class's photograph among all of them, in the channel's mean activation: 50 is chance.
"""

import time

import click
import numpy as np
from scipy.stats import rankdata, sem

import kerasrepr
from kerasrepr.data import find_images
from kerasrepr.models import model_info, stages
from kerasrepr.transfer import TransferFeatures
from kerasrepr.transfer.similes import find_similes


@click.command()
@click.argument("source")
@click.argument("photos")
@click.option("--backbone", default="resnet18.a1_in1k")
def main(source: str, photos: str, backbone: str) -> None:
    network, images = kerasrepr.load_model(backbone), kerasrepr.load_images(source)
    names, files = model_info(network).class_names, sorted(find_images(photos))
    assert len(files) == len(names), "PHOTOS needs one photograph of each class"
    for layer in stages(network):
        transfer = TransferFeatures(network, layer).fit()
        features, seen = transfer.transform(images.paths), transfer.transform(files)
        width = network.get_layer(layer).output.shape[-1]
        percentiles = 100 * rankdata(seen.reshape(len(files), -1, width).mean(axis=1), axis=0) / len(files)
        start = time.perf_counter()
        similes = find_similes(network, layer, features, images)
        seconds = time.perf_counter() - start
        scores = [percentiles[names.index(tie), simile.channel] for simile in similes for tie in simile.ties]
        mean, error = np.mean(scores), sem(scores)
        print(f"{layer}: {seconds:.1f} s; {len(scores)} ties at percentile {mean:.0f} +- {error:.0f}")


if __name__ == "__main__":
    main()
