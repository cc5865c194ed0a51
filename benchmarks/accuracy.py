"""Time to the same accuracy as tuned PyTorch, for the same network.

The peer trains for about ten minutes, and its accuracy is the target. `kerasrepr train` then runs with its
default recipe and an empty cache, one epoch longer each time, until a run reaches the target. Times are of
whole processes, with start-up, compilation and scoring.
"""

import json

NETWORKS = {  # data, held-out split, input side; the peer's epochs and rate; our first try
    "alexnet": ("imagenette", "val", 227, 5, 0.015, 3),
    "resnet18": ("cifar10", "test", 32, 2, 0.05, 1),
}
PEER_BATCH = 64


def measure(bench, network="all", seeds="0,1"):
    for name in NETWORKS if network == "all" else network.split(","):
        data, split, side, epochs, rate, first = NETWORKS[name]
        folder = bench.folder()
        (folder / "train").symlink_to(bench.data / data / "train")
        (folder / "val").symlink_to(bench.data / data / split)
        job = {"network": name, "folder": folder, "side": side, "batch": PEER_BATCH, "rate": rate}
        for seed in map(int, seeds.split(",")):
            peer = bench.call(
                "benchmarks.peers.pytorch:train", peer=True, epochs=epochs, seed=seed, compiled=True, **job
            )
            for length in range(first, epochs + 1):
                options = ("--out", bench.folder(), "--epochs", length, "--seed", seed, "--json")
                ours = bench.cli("train", name, "--data", folder, *options)
                accuracy = json.loads(ours.result)["results"]["val"]["top1"]
                if reached := accuracy >= peer.result["accuracy"]:
                    break
            yield {
                "Run": f"`{name}`, {data}, seed {seed}",
                "Tuned PyTorch": f"{peer.result['accuracy']:.1%} in {epochs} epochs: {peer}",
                "kerasrepr": f"{accuracy:.1%} in {length}: {ours}",
                "Share of its time": f"{ours.seconds / peer.seconds:.2f}" if reached else "not reached",
            }
