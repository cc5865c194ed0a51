"""Tuned PyTorch training: its fastest precision, channels last, fused Nesterov SGD, and worker processes."""

import time

import numpy as np
import torch
from torch import nn
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.peers.networks import build
from benchmarks.peers.precision import fastest


def _loader(folder, steps, batch, shuffle):
    images = datasets.ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]))
    return torch.utils.data.DataLoader(
        images, batch, shuffle, num_workers=2, persistent_workers=True, drop_last=shuffle
    )


def _answer(model, x):
    with torch.autocast("cpu", enabled=fastest() == torch.bfloat16):
        return model(x.to(memory_format=torch.channels_last) / 58 - 2).float()


def train(network, folder, side, batch, rate, steps=None, until=None, seed=0, compiled=False):
    """Train on `folder/train` in one cycle of the rate, for a number of steps or to end at a time of day.

    Return the accuracy on `folder/val`, the number of steps, and the speed of their second half.
    """
    torch.manual_seed(seed)
    small = side < 128
    crop = (
        v2.RandomCrop(side, side // 8, padding_mode="reflect")
        if small
        else v2.RandomResizedCrop(side, (0.35, 1))
    )
    loader = _loader(f"{folder}/train", [crop, v2.RandomHorizontalFlip()], batch, shuffle=True)
    held_out = _loader(f"{folder}/val", [] if small else [v2.Resize(256), v2.CenterCrop(side)], batch, False)
    model = build(network, len(loader.dataset.classes), side)
    optimizer = torch.optim.SGD(model.parameters(), rate, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    forward = torch.compile(model) if compiled else model
    ends, done = [], 0.0
    for x, y in _endless(loader):
        optimizer.param_groups[0]["lr"] = float(np.interp(done, (0, 0.25, 1), (rate / 25, rate, 0)))
        nn.functional.cross_entropy(_answer(forward, x), y, label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.time())
        if steps:
            done = len(ends) / steps
        else:  # scoring a batch takes about a third of a step
            scoring = len(held_out) * (ends[-1] - ends[0]) / len(ends) / 3
            done = (ends[-1] - ends[0]) / (until - scoring - ends[0])
        if done >= 1:
            break
    timed = len(ends) // 2
    speed = batch * timed / (ends[-1] - ends[-1 - timed])

    model.eval()
    with torch.inference_mode():
        right = sum((_answer(model, x).argmax(1) == y).sum().item() for x, y in held_out)
    return {"accuracy": right / len(held_out.dataset), "steps": len(ends), "speed": speed}


def _endless(loader):
    while True:
        yield from loader
