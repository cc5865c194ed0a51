"""Tuned PyTorch training: bfloat16, channels last, fused Nesterov SGD in one cycle, and worker processes."""

import time

import torch
from torch import nn
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.peers.networks import build


def _loader(folder, steps, batch, shuffle):
    images = datasets.ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]))
    return torch.utils.data.DataLoader(
        images, batch, shuffle, num_workers=2, persistent_workers=True, drop_last=shuffle
    )


def _answer(model, x):
    with torch.autocast("cpu", torch.bfloat16):
        return model(x.to(memory_format=torch.channels_last) / 58 - 2).float()


def train(network, folder, side, batch, epochs, rate, seed=0, compiled=False):
    """Train on `folder/train`. Return the accuracy on `folder/val` and the last epoch's speed."""
    torch.manual_seed(seed)
    small = side < 128
    crop = (
        v2.RandomCrop(side, side // 8, padding_mode="reflect")
        if small
        else v2.RandomResizedCrop(side, (0.35, 1))
    )
    loader = _loader(f"{folder}/train", [crop, v2.RandomHorizontalFlip()], batch, shuffle=True)
    model = build(network, len(loader.dataset.classes), side)
    optimizer = torch.optim.SGD(model.parameters(), rate, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, epochs * len(loader), pct_start=0.25, anneal_strategy="linear", cycle_momentum=False
    )
    forward = torch.compile(model) if compiled else model
    for _ in range(epochs):
        started = time.perf_counter()
        for x, y in loader:
            nn.functional.cross_entropy(_answer(forward, x), y, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    speed = batch * len(loader) / (time.perf_counter() - started)

    held_out = _loader(f"{folder}/val", [] if small else [v2.Resize(256), v2.CenterCrop(side)], batch, False)
    model.eval()
    with torch.inference_mode():
        right = sum((_answer(model, x).argmax(1) == y).sum().item() for x, y in held_out)
    return {"accuracy": right / len(held_out.dataset), "speed": speed}
