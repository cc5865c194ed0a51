"""Imported weights against the code that published them.

Usage: python benchmarks/parity.py logits|features|agreement|random --photos FOLDER [--peer-python PATH]
       python benchmarks/parity.py googlenet WEIGHTS_FOLDER VALIDATION_FOLDER LIST

The peer's interpreter needs timm and torchvision, and nothing of kerasrepr.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

REAL = ("resnet18.a1_in1k", "resnet50.a1_in1k", "vgg16.tv_in1k")
DINOV2 = [(form, size) for form in ("small", "base") for size in ((224, 224), (308, 168))]
RANDOM = (  # the library that builds it, its name there, ours, and the file that it writes
    ("torchvision", "alexnet", "alexnet_tv", "archive.pth"),
    ("torchvision", "alexnet", "alexnet_tv", "legacy.pth"),
    ("torchvision", "vgg11", "vgg11", "archive.pth"),
    ("torchvision", "resnet18", "resnet18", "archive.pth"),
    *(
        ("timm", name, name, "model.safetensors")
        for name in ("vgg13", "vgg19", "resnet34", "resnet101", "resnet152")
    ),
)
TRANSFORMERS = {  # timm's arguments for a small ViT, by what they add
    "patches of 16": {},
    "layer scale, registers": {"patch_size": 14, "init_values": 0.5, "reg_tokens": 4, "no_embed_class": True},
    "mean pooling, no qkv bias": {"patch_size": 32, "global_pool": "avg", "qkv_bias": False},
    "SwiGLU": {"patch_size": 32, "mlp_layer": "SwiGLUPacked", "reg_tokens": 2},
}


def peer_input(pixels):
    import torch
    from torchvision.transforms.functional import normalize

    x = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    return normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def peer_logits(model, pixels):
    import torch

    with torch.inference_mode():
        return model.eval()(peer_input(pixels)).numpy()


def peer_features(photos: list[Path], work: Path) -> None:
    """Write DINOv2's stages and class token, and the checkpoints and logits of other transformers."""
    import timm
    import torch

    for index, (form, size) in enumerate(DINOV2):
        model = timm.create_model(f"vit_{form}_patch14_dinov2.lvd142m", pretrained=True, img_size=size).eval()
        with torch.inference_mode():
            tokens, maps = model.forward_intermediates(peer_input(pixels(photos, 4, size)), [2, 5, 8])
            exact = model.double().forward_features(peer_input(pixels(photos, 4, size)).double())
        print(f"timm's {form} at {size}: stage4 differs from float64 by {(tokens - exact).abs().max():.1e}")
        maps = [x.permute(0, 2, 3, 1) for x in maps]
        np.savez(work / f"dinov2-{index}.npz", *maps, tokens[:, 1:].reshape(maps[0].shape), tokens[:, 0])
    for index, form in enumerate(TRANSFORMERS.values()):
        gated = (
            {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU} if "mlp_layer" in form else {}
        )
        model = timm.models.VisionTransformer(
            embed_dim=128, depth=6, num_heads=2, num_classes=5, **form | gated
        )
        for tensor in model.parameters():
            tensor.data += 0.1 * torch.randn_like(tensor)
        torch.save(
            {"model": model.state_dict(), "args": argparse.Namespace(out=work)}, work / f"vit-{index}.pth"
        )
        np.save(work / f"vit-{index}.npy", peer_logits(model, pixels(photos, 2)))


def compare_features(photos: list[Path], work: Path) -> None:
    """Compare the graph that `features` and the study run, with its layers folded and fused."""
    import keras

    from kerasrepr.models import ViT, as_backbone, class_token, stages
    from kerasrepr.models.inference import for_inference, forward

    for index, (form, size) in enumerate(DINOV2):
        model = as_backbone(f"dinov2_{form}.lvd142m", image_size=size)
        names = [*stages(model), class_token(model)]
        tapped = keras.Model(model.input, [model.get_layer(name).output for name in names])
        ours = forward(for_inference(tapped, "float32"))(pixels(photos, 4, size))
        print(f"dinov2_{form} at {size}:")
        for name, x, y in zip(names, ours, np.load(work / f"dinov2-{index}.npz").values(), strict=True):
            errors = np.abs(x - y).max(axis=-1)
            means = np.abs((x - y).reshape(len(x), -1, x.shape[-1]).mean(axis=1)).max()
            print(
                f"  {name} differs by at most {errors.max():.1e}, by over 1e-3 in {np.sum(errors > 1e-3)} of "
                f"{errors.size} tokens, and in an image's mean by {means:.1e}"
            )
    for index, title in enumerate(TRANSFORMERS):
        logits = ViT(weights=work / f"vit-{index}.pth", classifier_activation=None)(pixels(photos, 2))
        difference = np.abs(logits - np.load(work / f"vit-{index}.npy")).max()
        print(f"A ViT with random weights, {title}: logits differ by at most {difference:.1e}")


def peer(job: str, photos: list[Path], work: Path) -> None:
    """Write the peer's answers, and any weights that it drew, into `work`."""
    import timm
    import torch
    import torchvision
    from safetensors.torch import save_file

    torch.manual_seed(0)
    if job == "features":
        peer_features(photos, work)
    elif job == "agreement":
        model = timm.create_model(REAL[0], pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        batches = (photos[start : start + 25] for start in range(0, len(photos), 25))
        with torch.inference_mode():
            logits = [model(torch.stack([prepare(Image.open(p).convert("RGB")) for p in b])) for b in batches]
        np.save(work / "top.npy", torch.cat(logits).argmax(1).numpy())
    elif job == "logits":
        for name in REAL:
            np.save(
                work / f"{name}.npy", peer_logits(timm.create_model(name, pretrained=True), pixels(photos, 8))
            )
    else:
        for index, (library, name, _, file) in enumerate(RANDOM):
            model = timm.create_model(name) if library == "timm" else torchvision.models.get_model(name)
            for norm in (layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
                for tensor in (norm.weight.data, norm.bias.data, norm.running_mean):  # so that a mix-up shows
                    tensor.uniform_(0.2, 0.6)
                norm.running_var.uniform_(0.5, 1.5)
            if library == "timm":
                save_file(model.state_dict(), work / f"{index}-{file}")
            else:
                archive = file == "archive.pth"
                torch.save(
                    model.state_dict(), work / f"{index}-{file}", _use_new_zipfile_serialization=archive
                )
            np.save(work / f"{index}.npy", peer_logits(model, pixels(photos, 2)))


def pixels(photos: list[Path], count: int, size: tuple[int, int] = (224, 224)) -> np.ndarray:
    chosen = photos[:: max(len(photos) // count, 1)][:count]
    return np.stack([Image.open(path).convert("RGB").resize(size[::-1]) for path in chosen])


def compare(job: str, photos: list[Path], work: Path) -> None:
    import kerasrepr
    from kerasrepr.models import get_architecture

    def report(title, architecture, weights, expected):
        model = get_architecture(architecture)(weights=weights, classifier_activation=None)
        difference = np.abs(np.asarray(model(pixels(photos, len(expected)))) - expected).max()
        print(
            f"{title}: logits differ by at most {difference:.1e}; the largest is {np.abs(expected).max():.3g}"
        )

    if job == "features":
        compare_features(photos, work)
    elif job == "agreement":
        for precision in ("float32", "auto"):
            ours = [
                each.predictions[0].index for each in kerasrepr.predict(REAL[0], photos, precision=precision)
            ]
            same = np.sum(np.load(work / "top.npy") == ours)
            print(f"{REAL[0]}, precision {precision}: timm's top class on {same} of {len(photos)} files")
    elif job == "logits":
        for name in REAL:
            report(name, name.partition(".")[0], name, np.load(work / f"{name}.npy"))
    else:
        for index, (library, name, ours, file) in enumerate(RANDOM):
            report(
                f"{library} {name}, {file}", ours, work / f"{index}-{file}", np.load(work / f"{index}.npy")
            )


def googlenet(weights: Path, images: Path, listing: Path) -> None:
    """Score BVLC's weights, as CaffeJS stores them, on the first 100 of a `path, index` list."""
    from safetensors.numpy import save_file

    from kerasrepr.models import GoogLeNet

    tensors = {}
    for path in weights.glob("*/*_bias.bin"):
        layer = f"{path.parent.name}/{path.name.removesuffix('_bias.bin')}"
        bias, kernel = (np.fromfile(weights / f"{layer}_{part}.bin", "<f4") for part in ("bias", "filter"))
        side = 1 if layer.endswith(("reduce", "proj", "classifier")) else int(path.name[0])
        kernel = kernel.reshape(len(bias), side, side, -1).transpose(0, 3, 1, 2)
        tensors |= {f"{layer}_w_0": np.ascontiguousarray(kernel), f"{layer}_b_0": bias}
    with tempfile.TemporaryDirectory() as work:
        save_file(tensors, Path(work, "bvlc_in1k.safetensors"))
        model = GoogLeNet(weights=Path(work, "bvlc_in1k.safetensors"))
    rows = [line.split(", ") for line in listing.read_text().splitlines()[:100]]
    batch = np.stack([Image.open(images / Path(path).name).convert("RGB") for path, _ in rows])
    predicted = model.predict(batch[:, 1:225, 1:225], verbose=0).argmax(1)
    print(f"GoogLeNet: {np.sum(predicted == [int(index) for _, index in rows])} of {len(rows)} right")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["logits", "features", "agreement", "random", "googlenet"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--as-peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job == "googlenet":
        return googlenet(*arguments.paths)
    photos = sorted(arguments.photos.glob("*.JPEG"))
    if arguments.as_peer:
        return peer(arguments.job, photos, arguments.as_peer)
    with tempfile.TemporaryDirectory() as work:
        subprocess.run([arguments.peer_python, *sys.argv, "--as-peer", work], check=True)
        compare(arguments.job, photos, Path(work))


if __name__ == "__main__":
    main()
