"""The search for tuned PyTorch's learning rate, in short runs scored on held-out training images."""

from benchmarks.accuracy import NETWORKS, PEER_BATCH
from benchmarks.harness import link_sample

GRIDS = {"alexnet": (0.005, 0.015, 0.045), "resnet18": (0.017, 0.05, 0.15)}


def measure(bench, network="all", steps="120"):
    for name in GRIDS if network == "all" else network.split(","):
        data, _, side, *_ = NETWORKS[name]
        folder, files = bench.folder(), sorted((bench.data / data / "train").glob("*/*"))
        rest = [file for index, file in enumerate(files) if index % 8]
        link_sample(files[::8], 1000, folder / "val")
        link_sample(rest, min(len(rest), int(steps) * PEER_BATCH), folder / "train")
        job = {"network": name, "folder": folder, "side": side, "batch": PEER_BATCH, "steps": int(steps)}
        row = {"Network": f"`{name}`"}
        for title, rate in zip(("Lower rate", "Chosen rate", "Higher rate"), GRIDS[name], strict=True):
            peer = bench.call("benchmarks.peers.pytorch:train", peer=True, rate=rate, **job)
            row[title] = f"{rate}: {peer.result['accuracy']:.1%}"
        yield row
