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
