"""The AUC of `auto` on MedMNIST's own test splits, beside the figures of Yang et al. (2023)."""

SETS = {"breastmnist": ("BreastMNIST", ".901", ".919"), "retinamnist": ("RetinaMNIST", ".717", ".750")}
"""Each one's title, and its published AUC with ResNet-18 at 28 pixels and with Google's AutoML."""


def measure(bench, sets=None):
    from scipy.special import softmax
    from sklearn.metrics import roc_auc_score

    import kerasrepr.tuning  # noqa: F401
    from kerasrepr.data import load_images
    from kerasrepr.data.audit import audit
    from kerasrepr.probing.probe import fit_probe

    for name in sets.split(",") if sets else SETS:
        images = load_images(bench.data / f"medmnist/{name}.npz")
        taught, test = images.take(images.splits != "test"), images.split("test")
        chances = softmax(fit_probe(taught, audit(taught).clusters).logits(test), axis=1)
        auc = roc_auc_score(
            test.labels, chances if chances.shape[1] > 2 else chances[:, 1], multi_class="ovr"
        )
        title, resnet, automl = SETS[name]
        yield {
            "Set": title,
            "Fitted / tested": f"{len(taught):,} / {len(test):,}",
            "`auto`": f"{auc:.3f}".lstrip("0"),
            "ResNet-18, published": resnet,
            "AutoML, published": automl,
        }
