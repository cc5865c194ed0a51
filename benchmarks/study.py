"""The study on PH2, beside timm with GridSearchCV on the same layers, grid and folds."""

import time

import numpy as np

BACKBONE = "resnet18.a1_in1k"


def measure(bench):
    data = bench.data / "ph2"
    plan = bench.call("benchmarks.study:make_plan", data=data).result
    own, theirs = (
        bench.call("benchmarks.study:run_side", peer=side == "peer", side=side, plan=plan)
        for side in ("ours", "peer")
    )
    (mine, my_aucs), (others, other_aucs) = own.result, theirs.result
    print(f"AUC by stage: {my_aucs} against the peer's {other_aucs}")
    whole = bench.cli("study", "--data", data, "--positive", "melanoma", "--out", bench.folder())
    rows = {
        "The default study, with its report and model": f"{whole.seconds:.1f}",
        "Four layers, 42 grid points, 5 inner folds and 25 outer folds: kerasrepr's estimators": (
            f"{own.seconds:.1f}, or {mine:.1f} after imports"
        ),
        "The same with timm and `GridSearchCV(n_jobs=-1)`": (
            f"{theirs.seconds:.1f}, or {others:.1f} after imports: "
            f"{theirs.seconds / own.seconds:.1f} and {others / mine:.0f} times as long"
        ),
    }
    return [{"Job on PH2": job, "Seconds": seconds} for job, seconds in rows.items()]


def make_plan(data):
    """Return the images, the outer and inner folds and the grid, which both sides use."""
    from kerasrepr.data import load_images, splits
    from kerasrepr.data.audit import audit
    from kerasrepr.transfer.svm import COSTS, GAMMAS, inner_folds

    images = load_images(data)
    labels, groups = (images.labels == images.class_names.index("melanoma")) * 1, audit(images).clusters
    trains = [row != fold for row in splits.folds(labels, groups, 5, 5, seed=0) for fold in range(5)]
    return {
        "paths": images.paths.tolist(),
        "labels": labels.tolist(),
        "groups": groups.tolist(),
        "trains": [train.tolist() for train in trains],
        "inner": [inner_folds(labels[train], groups[train], 5).tolist() for train in trains],
        "costs": COSTS,
        "gammas": GAMMAS,
    }


def ours(plan):
    from threadpoolctl import threadpool_limits

    from kerasrepr.data.parallel import threaded_map
    from kerasrepr.transfer import TransferFeatures, TunedSVM

    started = time.perf_counter()
    transfer = TransferFeatures(BACKBONE).fit()
    pooled = np.split(transfer.transform(plan["paths"]), np.cumsum(transfer.widths_)[:-1], axis=1)
    layers = [layer[:, : layer.shape[1] // 2] for layer in pooled]  # the means, without the deviations
    y, groups = plan["labels"], plan["groups"]

    def fold(train):
        return [
            TunedSVM().fit(X[train], y[train], groups[train]).decision_function(X[~train]) for X in layers
        ]

    with threadpool_limits(1, "blas"):
        return started, list(threaded_map(fold, plan["trains"]))


def peer(plan):
    import timm
    import torch
    from PIL import Image
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.svm import SVC
    from torchvision import transforms

    started = time.perf_counter()
    network = timm.create_model(BACKBONE, pretrained=True, features_only=True, out_indices=(1, 2, 3, 4))
    network = network.eval().to(memory_format=torch.channels_last)
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    pixels = torch.stack([prepare(Image.open(path).convert("RGB")) for path in plan["paths"]])
    with torch.inference_mode():
        batches = [[maps.mean((2, 3)) for maps in network(batch)] for batch in pixels.split(16)]
    layers, y = [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)], plan["labels"]

    def search(X, train, inner):
        scaled = MinMaxScaler().fit(X[train]).transform(X)  # once per outer fold, as on our side
        grid = {"C": plan["costs"], "gamma": plan["gammas"] / (2 * scaled[train].var(axis=0).sum())}
        best = GridSearchCV(
            SVC(class_weight="balanced"), grid, scoring="roc_auc", cv=PredefinedSplit(inner), n_jobs=-1
        )
        return best.fit(scaled[train], y[train]).decision_function(scaled[~train])

    splits = zip(plan["trains"], plan["inner"], strict=True)
    return started, [[search(X, *split) for X in layers] for split in splits]


def run_side(side, plan):
    """Return the seconds after the imports, and each stage's AUC."""
    from sklearn.metrics import roc_auc_score

    plan = {key: value if key == "inner" else np.array(value) for key, value in plan.items()}
    started, answers = {"ours": ours, "peer": peer}[side](plan)
    seconds, folds = time.perf_counter() - started, zip(plan["trains"], answers, strict=True)
    aucs = [[roc_auc_score(plan["labels"][~train], scores) for scores in layers] for train, layers in folds]
    return seconds, np.mean(aucs, axis=0).round(3).tolist()
