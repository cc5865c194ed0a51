"""Training speed from files, for one network of each family.

All train the same network at the same resolution and batch with Nesterov SGD (stock Keras without the
look-ahead), on random crops and reflections. The figure is the speed of the second epoch, so nobody pays for
start-up or compilation.
"""

import csv

from benchmarks.harness import link_sample

NETWORKS = {  # data, input side, batch, steps in an epoch
    "lenet5": ("cifar10", 32, 128, 100),
    "alexnet": ("imagenette", 227, 128, 5),
    "nin": ("imagenette", 224, 64, 6),
    "vgg11": ("imagenette", 224, 32, 3),
    "googlenet": ("imagenette", 224, 32, 7),
    "resnet50": ("imagenette", 224, 32, 4),
}
IN_KERAS = ("alexnet", "resnet50")
RATE = 0.001
PLAIN = ("muon_rate=0", "color_noise=0", "sizes=1")


def measure(bench, network="all"):
    for name in NETWORKS if network == "all" else network.split(","):
        data, side, batch, steps = NETWORKS[name]
        folder, files = bench.folder(), sorted((bench.data / data / "train").glob("*/*"))
        link_sample(files[::2], steps * batch, folder / "train")
        link_sample(files[1::2], 20, folder / "val")
        job = {"network": name, "folder": folder, "side": side, "batch": batch, "rate": RATE}

        run = bench.folder()
        options = ("--epochs", 2, "--batch-size", batch, "--rate", RATE, "--image-size", side)
        bench.cli(
            "train", name, "--data", folder, "--out", run, *options, *(f"--set={each}" for each in PLAIN)
        )
        with (run / "history.csv").open() as file:
            ours = float(list(csv.DictReader(file))[-1]["images_per_second"])

        speeds = {
            "Stock Keras": name in IN_KERAS and bench.call("benchmarks.peers.stock_keras:train", **job).result
        }
        for title, compiled in (("Tuned PyTorch", False), ("Compiled", True)):
            peer = bench.call("benchmarks.peers.pytorch:train", peer=True, epochs=2, compiled=compiled, **job)
            speeds[title] = peer.result["speed"]
        cells = {
            title: f"{speed:,.1f} ({ours / speed:.2f}x)" if speed else "" for title, speed in speeds.items()
        }
        yield {
            "Network": f"`{name}`",
            "Pixels, batch": f"{side}, {batch}",
            "kerasrepr": f"{ours:,.1f}",
            **cells,
        }
