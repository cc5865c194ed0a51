"""kerasrepr's networks in PyTorch, layer for layer, with He's initialisation."""

import torch
from torch import nn
from torchvision import models


class Norm(nn.Module):
    """LRN as kerasrepr computes it, since `nn.LocalResponseNorm` is very slow in this layout."""

    def __init__(self, channels):
        super().__init__()
        channel = torch.arange(channels)
        self.register_buffer("band", 1e-4 * ((channel[:, None] - channel).abs() <= 2)[..., None, None])

    def forward(self, x):
        root = (2 + nn.functional.conv2d(x * x, self.band)).rsqrt()
        return x * root * root.sqrt()


def conv(*arguments, **options):
    return nn.Conv2d(*arguments, **options), nn.ReLU(inplace=True)


def alexnet(classes, side):
    body = [*conv(3, 96, 11, 4), Norm(96), nn.MaxPool2d(3, 2)]
    body += [*conv(96, 256, 5, 1, 2, groups=2), Norm(256), nn.MaxPool2d(3, 2)]
    body += [*conv(256, 384, 3, 1, 1), *conv(384, 384, 3, 1, 1, groups=2)]
    body += [*conv(384, 256, 3, 1, 1, groups=2), nn.MaxPool2d(3, 2), nn.Flatten()]
    for width in (9216, 4096):
        body += [nn.Linear(width, 4096), nn.ReLU(inplace=True), nn.Dropout(0.5)]
    return nn.Sequential(*body, nn.Linear(4096, classes))


def lenet5(classes, side):
    body = [*conv(3, 6, 5), nn.MaxPool2d(2), *conv(6, 16, 5), nn.MaxPool2d(2), nn.Flatten()]
    body += [nn.Linear(400, 120), nn.ReLU(inplace=True), nn.Linear(120, 84), nn.ReLU(inplace=True)]
    return nn.Sequential(*body, nn.Linear(84, classes))


def nin(classes, side):
    def block(channels, width, *window, layers=3):
        more = [part for _ in range(layers - 1) for part in conv(width, width, 1)]
        return *conv(channels, width, *window), *more

    body = [*block(3, 96, 11, 4), nn.MaxPool2d(3, 2, ceil_mode=True), *block(96, 256, 5, 1, 2)]
    body += [nn.MaxPool2d(3, 2), *block(256, 384, 3, 1, 1), nn.MaxPool2d(3, 2), nn.Dropout(0.5)]
    body += [*block(384, 1024, 3, 1, 1, layers=2), nn.Conv2d(1024, classes, 1)]
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def vgg11(classes, side):
    return models.vgg11(num_classes=classes, init_weights=False)


class Inception(nn.Module):
    def __init__(self, channels, one, reduce3, three, reduce5, five, projection):
        super().__init__()
        branches = (
            conv(channels, one, 1),
            (*conv(channels, reduce3, 1), *conv(reduce3, three, 3, 1, 1)),
            (*conv(channels, reduce5, 1), *conv(reduce5, five, 5, 1, 2)),
            (nn.MaxPool2d(3, 1, 1), *conv(channels, projection, 1)),
        )
        self.branches = nn.ModuleList(nn.Sequential(*branch) for branch in branches)

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)


def googlenet(classes, side):
    """Without the two auxiliary classifiers, which kerasrepr does train."""
    pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    return nn.Sequential(
        *conv(3, 64, 7, 2, 3), pool, Norm(64), *conv(64, 64, 1), *conv(64, 192, 3, 1, 1), Norm(192), pool,
        Inception(192, 64, 96, 128, 16, 32, 32), Inception(256, 128, 128, 192, 32, 96, 64), pool,
        Inception(480, 192, 96, 208, 16, 48, 64), Inception(512, 160, 112, 224, 24, 64, 64),
        Inception(512, 128, 128, 256, 24, 64, 64), Inception(512, 112, 144, 288, 32, 64, 64),
        Inception(528, 256, 160, 320, 32, 128, 128), pool,
        Inception(832, 256, 160, 320, 32, 128, 128), Inception(832, 384, 192, 384, 48, 128, 128),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.4), nn.Linear(1024, classes),
    )  # fmt: skip


def resnet18(classes, side):
    model = models.resnet18(num_classes=classes)
    if side < 128:
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    return model


def resnet50(classes, side):
    return models.resnet50(num_classes=classes)


def build(name, classes, side):
    model = globals()[name](classes, side)
    weighted = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in weighted:
        nn.init.kaiming_normal_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    nn.init.normal_(weighted[-1].weight, std=0.01)
    return model.to(memory_format=torch.channels_last)
