"""Time to the same accuracy as tuned PyTorch, for the same network.

The peer has ten minutes, and its accuracy is the target. `kerasrepr train` then gets more and more
`--minutes`, and no other option, until it reaches that. Times are of whole processes, with start-up and
scoring.
"""

import json
import time

NETWORKS = {  # data, held-out split, input side, the peer's rate
    "alexnet": ("imagenette", "val", 227, 0.015),
    "resnet18": ("cifar10", "test", 32, 0.05),
}
COMPILED = ("alexnet",)  # those that `torch.compile` speeds up
PEER_BATCH = 64
PEER_SECONDS = 600


def measure(bench, network="all", minutes="2,3,4,5", seed="0"):
    for name in NETWORKS if network == "all" else network.split(","):
        data, split, side, rate = NETWORKS[name]
        folder = bench.folder()
        (folder / "train").symlink_to(bench.data / data / "train")
        (folder / "val").symlink_to(bench.data / data / split)
        job = {"network": name, "folder": folder, "side": side, "batch": PEER_BATCH, "rate": rate}
        job |= {"seed": int(seed), "compiled": name in COMPILED, "until": time.time() + PEER_SECONDS}
        peer = bench.call("benchmarks.peers.pytorch:train", peer=True, **job)
        target = peer.result["accuracy"]
        for budget in minutes.split(","):
            options = (f"--minutes={budget}", f"--seed={seed}", "--json")
            ours = bench.cli("train", name, "--data", folder, "--out", bench.folder(), *options)
            accuracy = json.loads(ours.result)["results"]["val"]["top1"]
            yield {
                "Run": f"`{name} --minutes {budget}`, {bench.arithmetic}",
                "Tuned PyTorch": f"{target:.1%} in {peer}",
                "kerasrepr": f"{accuracy:.1%} in {ours}",
                "Share of its time": f"{ours.seconds / peer.seconds:.2f}"
                + ", not reached" * (accuracy < target),
            }
            if accuracy >= target:
                break
