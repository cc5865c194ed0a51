"""A tuned timm loop for a few hundred images: AdamW in one cycle, on images that were decoded once."""

import time

import numpy as np
import timm
import torch
from torch import nn
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.peers.precision import fastest

BATCH = 32


def train(folder, side, rate, until, seed=0):
    """Fine-tune ResNet-18 on `folder/train` until a time of day. Return its balanced accuracy on `test`."""
    torch.manual_seed(seed)
    whole = v2.Compose([v2.Resize((side, side), v2.InterpolationMode.BICUBIC), v2.PILToTensor()])
    (x, y), (test_x, test_y) = (
        torch.utils.data.default_collate(list(datasets.ImageFolder(f"{folder}/{split}", whole)))
        for split in ("train", "test")
    )
    augment = v2.Compose([v2.RandomResizedCrop(side, (0.35, 1)), v2.RandomHorizontalFlip()])
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=int(y.max()) + 1)
    model = model.to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    def answer(images):
        with torch.autocast("cpu", enabled=fastest() == torch.bfloat16):
            return model(((images - mean) / std).to(memory_format=torch.channels_last)).float()

    body = [weight for name, weight in model.named_parameters() if not name.startswith("fc.")]
    optimizer = torch.optim.AdamW([{"params": body}, {"params": model.fc.parameters()}], fused=True)
    began, steps, done = time.time(), 0, 0.0
    while done < 1:
        for group, boost in zip(optimizer.param_groups, (1, 10), strict=True):
            group["lr"] = boost * float(np.interp(done, (0, 0.25, 1), (rate / 25, rate, 0)))
        chosen = torch.randperm(len(x))[:BATCH]
        scores = answer(torch.stack([augment(image) for image in x[chosen]]))
        nn.functional.cross_entropy(scores, y[chosen], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
        steps, spent = steps + 1, time.time() - began
        scoring = len(test_x) / BATCH * spent / steps / 3  # a batch takes about a third of a step
        done = spent / max(until - scoring - began, 1e-3)

    model.eval()
    with torch.inference_mode():
        right = torch.cat([answer(batch).argmax(1) for batch in test_x.split(BATCH)]) == test_y
    return float(np.mean([right[test_y == label].float().mean() for label in test_y.unique()]))
