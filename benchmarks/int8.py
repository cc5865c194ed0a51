"""The int8 LiteRT file beside the float32 SavedModel: speed from files, and top-1."""

import json
import time
from pathlib import Path

from benchmarks.peers.inference import BATCH
from kerasrepr.data import load_images
from kerasrepr.data.decode import decode
from kerasrepr.data.parallel import cores
from kerasrepr.data.resize import center_view
from kerasrepr.files import write_csv
from kerasrepr.info import ResizeRule

RECORD = "1/assets.extra/kerasrepr.json"


def measure(bench, models="resnet18.a1_in1k,resnet50.a1_in1k"):
    sets = {
        "train": load_images(bench.data / "imagenet-photos"),
        "val": load_images(bench.data / "imagenet-val"),
    }
    rows = [
        (path, images.class_names[label], split)
        for split, images in sets.items()
        for path, label in zip(images.paths, images.labels, strict=True)
    ]
    write_csv(table := bench.scratch / "images.csv", ("path", "label", "split"), rows)
    for model in models.split(","):
        full, small = bench.folder(), bench.folder()
        bench.cli("export", model, "--out", full)
        export = bench.cli("export", model, "--out", small, "--format", "litert", "--data", table)
        files = sets["val"].paths[: 5 * BATCH].tolist()
        single, batched, int8 = bench.call(
            "benchmarks.int8:speeds", full=full, small=small, files=files
        ).result
        cost = json.loads((small / RECORD).read_text())["quantization"]
        low, high = (100 * end for end in cost["change"]["interval"])
        yield {
            "Model": f"`{model}`",
            "SavedModel, images/s singly": f"{single:.0f}",
            f"In batches of {BATCH}": f"{batched:.0f}",
            "int8, singly": f"{int8:.0f} ({int8 / max(single, batched):.1f}x the better)",
            "Top-1 in float32": f"{cost['float32']['top1']:.2%}",
            "In int8": f"{cost['int8']['top1']:.2%} ({low:+.1f} to {high:+.1f})",
            "The int8 export": str(export),
        }


def speeds(full, small, files):
    """Return images a second, decoding included, after one batch of warming up."""
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    files, loaded = [Path(file).read_bytes() for file in files], tf.saved_model.load(f"{full}/1")
    rule = json.loads(Path(small, RECORD).read_text())["rule"]
    rule = ResizeRule(**{**rule, "crop": tuple(rule["crop"])})
    lite = Interpreter(f"{small}/1/model.tflite", num_threads=cores()).get_signature_runner()

    def served(batch):
        loaded.signatures["serving_default"](image_bytes=tf.constant(batch))["label"].numpy()

    def quantized(batch):
        lite(pixels=center_view(decode(batch[0], ""), rule)[None])

    def speed(run, size):
        run(files[:size])
        started = time.perf_counter()
        for start in range(0, len(files), size):
            run(files[start : start + size])
        return len(files) / (time.perf_counter() - started)

    return speed(served, 1), speed(served, BATCH), speed(quantized, 1)
