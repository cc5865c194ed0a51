"""Training speed from files, for one network of each family.

All train the same network at the same resolution and batch with Nesterov SGD (stock Keras without the
look-ahead), on random crops and reflections. The figure is the speed of the second epoch, so nobody pays for
start-up or compilation.
"""

import csv

from benchmarks.harness import link_sample

NETWORKS = {  # data, input side, batch, steps in an epoch
    "lenet5": ("cifar10", 32, 128, 100),
    "alexnet": ("imagenette", 227, 128, 4),
    "nin": ("imagenette", 224, 64, 5),
    "vgg11": ("imagenette", 224, 16, 3),
    "googlenet": ("imagenette", 224, 32, 5),
    "resnet18": ("cifar10", 32, 64, 25),
    "resnet50": ("imagenette", 224, 32, 3),
}
IN_KERAS = ("alexnet", "resnet50")
RATE = 0.001
PLAIN = ("muon_rate=0", "color_noise=0", "sizes=1")


def measure(bench, network="all", peers="tuned,compiled,keras"):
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

        speeds = {}
        for peer, title in (("tuned", "Tuned PyTorch"), ("compiled", "Compiled")):
            if peer in peers:
                more = {"steps": 2 * steps, "compiled": peer == "compiled"}
                done = bench.call("benchmarks.peers.pytorch:train", peer=True, **job, **more)
                speeds[title] = done.result["speed"]
        if "keras" in peers and name in IN_KERAS:
            speeds["Stock Keras"] = bench.call("benchmarks.peers.stock_keras:train", **job).result
        cells = {title: f"{speed:,.1f} ({ours / speed:.2f}x)" for title, speed in speeds.items()}
        yield {
            "Network": f"`{name}`, {bench.arithmetic}",
            "Pixels, batch": f"{side}, {batch}",
            "kerasrepr": f"{ours:,.1f}",
            **cells,
        }
