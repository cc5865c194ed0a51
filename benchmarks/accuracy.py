"""Time to the same accuracy as tuned PyTorch, for the same network.

The peer trains for about ten minutes, and its accuracy is the target. `kerasrepr train` then makes a short
run of its default recipe, with an empty cache. Times are of whole processes, with start-up and scoring.
"""

import json

NETWORKS = {  # data, held-out split, input side; the peer's epochs and rate; the length of our run
    "alexnet": ("imagenette", "val", 227, 5, 0.015, ["--epochs=3"]),
    "resnet18": ("cifar10", "test", 32, 2, 0.05, ["--epochs=1", "--set=sizes=0.5,0.75,1,1"]),
}
PEER_BATCH = 64


def measure(bench, network="all", seeds="0,1"):
    for name in NETWORKS if network == "all" else network.split(","):
        data, split, side, epochs, rate, length = NETWORKS[name]
        folder = bench.folder()
        (folder / "train").symlink_to(bench.data / data / "train")
        (folder / "val").symlink_to(bench.data / data / split)
        job = {"network": name, "folder": folder, "side": side, "batch": PEER_BATCH, "rate": rate}
        for seed in map(int, seeds.split(",")):
            peer = bench.call(
                "benchmarks.peers.pytorch:train", peer=True, epochs=epochs, seed=seed, compiled=True, **job
            )
            ours = bench.cli(
                "train", name, "--data", folder, "--out", bench.folder(), *length, f"--seed={seed}", "--json"
            )
            accuracy, target = json.loads(ours.result)["results"]["val"]["top1"], peer.result["accuracy"]
            yield {
                "Run": f"`{name}`, {data}, seed {seed}",
                "Tuned PyTorch": f"{target:.1%} in {peer}",
                "kerasrepr": f"{accuracy:.1%} in {ours}",
                "Share of its time": f"{ours.seconds / peer.seconds:.2f}"
                + ", not reached" * (accuracy < target),
            }
