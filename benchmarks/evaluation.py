"""The whole ten-crop command for ResNet-50, beside stock and tuned PyTorch with timm."""

from benchmarks.harness import imagenet_photos
from benchmarks.peers.inference import MODEL


def measure(bench, images="400"):
    one, tenth, every = (imagenet_photos(bench, count) for count in (1, int(images) // 10, int(images)))
    bench.cli("predict", MODEL, one)  # untimed, as it may download the weights

    def ours(folder):
        return bench.cli("evaluate", MODEL, "--crops", "ten", "--data", folder)

    def timm(tuned):
        return bench.call(
            "benchmarks.peers.inference:with_timm", peer=True, folder=every, job="ten", tuned=tuned
        )

    def row(title, done, own=None):
        return {
            "": title,
            "Seconds": f"{done.seconds:.1f}",
            "Against kerasrepr": f"{done.seconds / own.seconds:.2f}x" if own else "",
            "Peak memory": f"{done.megabytes:,.0f} MB",
        }

    own = ours(every)
    yield row("kerasrepr", own, own)
    yield row(
        "Tuned PyTorch 2.14 with timm: its fastest precision, channels last, batch norm folded",
        timm(True),
        own,
    )
    yield row("Stock PyTorch 2.14 with timm", timm(False), own)
    yield row(f"kerasrepr on {int(images) // 10} images", ours(tenth))
