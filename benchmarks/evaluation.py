"""Time the whole ten-crop command for ResNet-50 beside stock and tuned PyTorch with timm.

    python benchmarks/evaluation.py PHOTOS --images 400 --peer-python PYTHON_WITH_TIMM

PHOTOS holds ImageNet photos named SYNSET_anything.JPEG, at any depth. Each contender is a new process, so
start-up, loading the weights and decoding all count. Download the weights first, with --images 2.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "resnet50.a1_in1k"


def with_pytorch(folder, tuned):
    """Tuned: batch norm folded, bfloat16 weights, channels last."""
    import timm
    import torch
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
    from torchvision import datasets, transforms

    model = timm.create_model(MODEL, pretrained=True).eval()
    form = {}
    if tuned:
        from torch.fx.experimental.optimization import fuse

        form = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
        model = fuse(model, inplace=True).to(**form)
    steps = [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
        transforms.TenCrop(224),
        torch.stack,
    ]
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    outputs = torch.tensor([ImageNetInfo().label_names().index(synset) for synset in images.classes])
    hits = []
    with torch.inference_mode():
        for crops, labels in torch.utils.data.DataLoader(images, batch_size=2, num_workers=2):
            scores = model(crops.flatten(0, 1).to(**form)).float().softmax(-1)
            hits.append(scores.view(len(labels), 10, -1).mean(1).topk(5).indices == outputs[labels, None])
    found = torch.cat(hits).float()
    print(json.dumps({"top1": found[:, 0].mean().item(), "top5": found.sum(1).mean().item()}))


def class_folders(photos, count, folder):
    for step in range(count):
        photo = photos[step * len(photos) // count]
        (link := folder / photo.name[:9] / f"{step}.jpg").parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo.resolve())
    return folder


def measure(command):
    """Return the seconds, the peak megabytes of the largest process, and the scores printed."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    return time.perf_counter() - started, peak, json.loads(printed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peer", choices=["stock", "tuned"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        return with_pytorch(options.photos, options.peer == "tuned")

    photos, count = sorted(options.photos.rglob("n*.JPEG")), options.images
    with tempfile.TemporaryDirectory() as scratch:
        every = class_folders(photos, count, Path(scratch, "every"))
        tenth = class_folders(photos, max(count // 10, 1), Path(scratch, "tenth"))
        ours = [
            sys.executable,
            "-m",
            "kerasrepr_apps",
            "evaluate",
            MODEL,
            "--crops",
            "ten",
            "--json",
            "--data",
        ]
        peer = [options.peer_python, __file__, every, "--peer"]
        commands = {
            "kerasrepr": [*ours, every],
            "tuned PyTorch": [*peer, "tuned"],
            "stock PyTorch": [*peer, "stock"],
            "kerasrepr, a tenth of the images": [*ours, tenth],
        }
        print(f"{MODEL}, ten crops of {count} images")
        baseline = None
        for name, command in commands.items():
            seconds, peak, scores = measure(command)
            baseline = baseline or seconds
            print(
                f"{name:34}{seconds:7.1f} s {seconds / baseline:5.2f}x {peak:6.0f} MB  "
                f"top-1 {scores['top1']:.2%}  top-5 {scores['top5']:.2%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
