"""How near to its `--minutes` the whole command ends, on small images and on large."""

import json

from benchmarks.accuracy import NETWORKS


def measure(bench, network="all", minutes="10"):
    for name in NETWORKS if network == "all" else network.split(","):
        data, split, *_ = NETWORKS[name]
        options = ("--data", bench.data / data, "--out", bench.folder(), "--minutes", minutes, "--json")
        done = bench.cli("train", name, *options)
        record = json.loads(done.result)
        yield {
            "Run": f"`{name} --minutes {minutes}`, {bench.arithmetic}",
            "Epochs": record["recipe"]["epochs"],
            "Accuracy": f"{record['results'][split]['top1']:.1%}",
            "Time": f"{done.seconds:.0f} s ({done.seconds / 60 / float(minutes) - 1:+.0%})",
        }
