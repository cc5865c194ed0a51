"""`predict`, `features` and the SavedModel beside the peers, on one photo and on many."""

from functools import partial
from pathlib import Path

from benchmarks.harness import imagenet_photos
from benchmarks.peers.inference import BATCH, MODEL, TRANSFORMER
from kerasrepr.weights import CATALOGUE
from kerasrepr.weights.download import download

PEERS = "benchmarks.peers.inference"


def measure(bench, images="300", only=""):
    """`only` picks the rows whose title holds that text."""
    one, many = (imagenet_photos(bench, count) for count in (1, int(images)))
    for name in (MODEL, TRANSFORMER):
        download(CATALOGUE[name])
    for title, run in contenders(bench, only):
        small, large = run(one), run(many)
        yield {
            "Job": title,
            "1 photo": f"{small.seconds:.1f} s",
            f"{images} photos": f"{large.seconds:.1f} s",
            "Photos a second after start-up": f"{(int(images) - 1) / (large.seconds - small.seconds):.0f}",
            "Peak memory": f"{large.megabytes:,.0f} MB",
        }


def contenders(bench, only):
    def peer(function, **arguments):
        return lambda folder: bench.call(f"{PEERS}:{function}", folder=folder, **arguments)

    def served(precision):
        bench.cli("export", MODEL, "--out", (out := bench.folder()), "--precision", precision)
        return lambda folder: bench.call("benchmarks.inference:serve", model=out / "1", folder=folder)

    def stock():
        if not (weights := bench.scratch / "stock.weights.h5").exists():
            bench.call(f"{PEERS}:save_stock_keras", file=weights)
        return peer("with_stock_keras", weights=weights)

    def ours(*arguments):
        return partial(bench.cli, *arguments)

    features = ("--layer", "stage4", "--pooling", "avg", "--out", "features.npz", "--data")
    precision = "bfloat16" if bench.arithmetic == "bfloat16" else "float32"
    makers = {
        "`predict`": (ours, "predict", MODEL, "--precision", precision),
        "SavedModel": (served, precision),
        "Predicting in tuned PyTorch": (partial(peer, "with_timm", job="predict", peer=True),),
        "`features`": (ours, "features", MODEL, *features),
        "Features in tuned PyTorch": (partial(peer, "with_timm", job="features", peer=True),),
    }
    if bench.avx2:  # it computes in float32
        makers["Predicting in stock Keras"] = (stock,)
    makers = {f"{title}, {bench.arithmetic}": maker for title, maker in makers.items()}
    for each in dict.fromkeys(("float32", precision)):  # a study computes in float32 on any processor
        arithmetic = "AVX2" if bench.avx2 else each
        makers[f"DINOv2-small's `features`, {arithmetic}"] = (
            ours,
            "features",
            TRANSFORMER,
            "--precision",
            each,
            *features,
        )
        makers[f"DINOv2-small's features in tuned PyTorch, {arithmetic}"] = (
            partial(peer, "dinov2_with_timm", precision=each, peer=True),
        )
    return ((title, make(*rest)) for title, (make, *rest) in makers.items() if only in title)


def serve(model, folder):
    """Send every file through the default signature, as a client's batches would arrive."""
    import tensorflow as tf

    loaded, files = tf.saved_model.load(model), sorted(Path(folder).glob("*/*"))
    for start in range(0, len(files), BATCH):
        batch = tf.constant([file.read_bytes() for file in files[start : start + BATCH]])
        loaded.signatures["serving_default"](image_bytes=batch)["label"].numpy()
