"""ResNet-50 and DINOv2 on a folder of class folders, in timm and in stock Keras."""

import os

import numpy as np

MODEL = "resnet50.a1_in1k"
TRANSFORMER = "dinov2_small.lvd142m"
BATCH = 20
TRANSFORMER_BATCH = 8


def with_timm(folder, job, tuned=True, float32=False):
    """Run "predict", "features" or "ten" (crops). Tuned: batch norm folded, channels last, any bfloat16."""
    os.environ["HF_HUB_OFFLINE"] = "1"  # kerasrepr has fetched the same file, so do not wait for the Hub
    import timm
    import torch
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
    from torchvision import datasets, transforms

    model = timm.create_model(MODEL, pretrained=True, num_classes=0 if job == "features" else None).eval()
    form = {}
    if tuned:
        from torch.fx.experimental.optimization import fuse

        from benchmarks.peers.precision import fastest

        form = {"dtype": torch.float32 if float32 else fastest(), "memory_format": torch.channels_last}
        model = fuse(model, inplace=True).to(**form)
    bicubic = transforms.InterpolationMode.BICUBIC
    scale = [transforms.ToTensor(), transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)]
    if job == "ten":
        views, steps = 10, [transforms.Resize(256, bicubic), *scale, transforms.TenCrop(224), torch.stack]
    else:
        views, steps = 1, [transforms.Resize(235, bicubic), transforms.CenterCrop(224), *scale]
    images, rows = datasets.ImageFolder(folder, transforms.Compose(steps)), []
    loader = torch.utils.data.DataLoader(images, BATCH // views, num_workers=2 * (len(images) > BATCH))
    with torch.inference_mode():
        for crops, _ in loader:
            outputs = model(crops.view(-1, 3, 224, 224).to(**form)).float()
            rows.append(outputs if job == "features" else outputs.softmax(-1).view(-1, views, 1000).mean(1))
    if job == "features":
        return np.savez("features.npz", features=torch.cat(rows).numpy())
    synsets, best = ImageNetInfo().label_names(), torch.cat(rows).topk(5).indices[:, 0].tolist()
    return np.mean(
        [synsets[at] == images.classes[label] for at, label in zip(best, images.targets, strict=True)]
    )


def dinov2_with_timm(folder, precision):
    """Save the mean of the last feature map, with oneDNN's dense layers and their GELU fused.

    timm's own dense layers, and those of `torch.compile`, take twice as long in float32 on an AMD processor.
    """
    os.environ["HF_HUB_OFFLINE"] = "1"
    import timm
    import torch
    from torchvision import datasets

    class Dense(torch.nn.Module):
        def __init__(self, layer, activation="none"):
            super().__init__()
            kernel = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, 257 * TRANSFORMER_BATCH)
            self.arguments = kernel, layer.bias.data, activation, [], "none" if activation == "gelu" else ""

        def forward(self, x):
            return torch.ops.mkldnn._linear_pointwise(x, *self.arguments)

    dtype = getattr(torch, precision)
    model = (
        timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval().to(dtype)
    )
    for block in model.blocks:
        attention, mlp = block.attn, block.mlp
        attention.qkv, attention.proj = Dense(attention.qkv), Dense(attention.proj)
        mlp.fc1, mlp.act, mlp.fc2 = Dense(mlp.fc1, "gelu"), torch.nn.Identity(), Dense(mlp.fc2)
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    images = datasets.ImageFolder(folder, timm.data.create_transform(**config))
    loader = torch.utils.data.DataLoader(images, TRANSFORMER_BATCH, num_workers=2 * (len(images) > BATCH))
    with torch.inference_mode():
        rows = [model.forward_features(crops.to(dtype))[:, 1:].float().mean(1) for crops, _ in loader]
    np.savez("features.npz", features=torch.cat(rows).numpy())


def save_stock_keras(file):
    """Random weights take as long to run as trained ones."""
    import keras

    keras.applications.ResNet50(weights=None).save_weights(file)


def with_stock_keras(folder, weights):
    """`keras.applications`, `image_dataset_from_directory` and a float32 `predict`."""
    import keras

    model = keras.applications.ResNet50(weights=weights)
    images = keras.utils.image_dataset_from_directory(
        folder, None, batch_size=BATCH, image_size=(224, 224), shuffle=False, crop_to_aspect_ratio=True
    ).map(keras.applications.resnet.preprocess_input)
    return model.predict(images, verbose=0).argsort()[:, :-6:-1].tolist()
