"""Automatic lesion masks against PH2's, and the time that hand-crafted features take.

Usage: python benchmarks/segmentation.py PH2_FOLDER
"""

import time
from pathlib import Path

import click
import cv2
import numpy as np

from kerasrepr.transfer.handcrafted import DOMAINS, describe, segment


@click.command()
@click.argument("ph2", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(ph2: Path) -> None:
    cv2.setNumThreads(1)
    scores, seconds = [], {domain: [] for domain in DOMAINS}
    for index, path in enumerate(sorted(ph2.rglob("IMD???.bmp"))):
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        truth = cv2.imread(str(next(path.parents[1].rglob("*_lesion.bmp"))), cv2.IMREAD_GRAYSCALE) > 0
        found = segment(rgb, "skin")
        scores.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
        for domain in DOMAINS if index % 10 == 0 else ():
            start = time.perf_counter()
            mask = segment(rgb, domain)
            middle = time.perf_counter()
            describe(rgb, mask, domain)
            seconds[domain].append((middle - start, time.perf_counter() - middle))
    # The method's constants were chosen on every other image, by name.
    dice = np.array(scores)
    for name, part in {"development half": dice[::2], "held-out half": dice[1::2], "all": dice}.items():
        print(
            f"{name}: {len(part)} images, mean Dice {part.mean():.3f}, median {np.median(part):.3f}, "
            f"lowest {part.min():.2f}, {(part < 0.7).sum()} below 0.7"
        )
    for domain, times in seconds.items():
        segmenting, describing = 1000 * np.median(times, axis=0)
        print(f"{domain}: segment {segmenting:.0f} ms, describe {describing:.0f} ms an image, on one thread")


if __name__ == "__main__":
    main()
