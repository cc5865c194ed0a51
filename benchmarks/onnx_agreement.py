"""How often an ONNX export decides as its Keras model does, on photos in every orientation."""

import numpy as np
from PIL import Image

from benchmarks.harness import link_sample

MODELS = {
    "lenet5": "LeNet-5, random",
    "alexnet": "AlexNet, random",
    "nin": "NIN, random",
    "vgg16.tv_in1k": "`vgg16.tv_in1k`",
    "googlenet": "GoogLeNet, random",
    "resnet18.a1_in1k": "`resnet18.a1_in1k`",
    "dap": "`resnet18.a1_in1k` under a random DAP head",
    "dinov2_small.lvd142m": "`dinov2_small.lvd142m` under a random classifier",
    "study": "A default study of 30 photos of three Imagenette classes",
}

# How a camera stores an upright picture under each EXIF orientation from 2 to 8.
_STORED = (
    "FLIP_LEFT_RIGHT",
    "ROTATE_180",
    "FLIP_TOP_BOTTOM",
    "TRANSPOSE",
    "ROTATE_90",
    "TRANSVERSE",
    "ROTATE_270",
)


def measure(bench, model="all", images="200"):
    files, photos = sorted((bench.data / "imagenet-photos").glob("n*.JPEG")), bench.folder()
    for number in range(int(images)):
        picture, exif = Image.open(files[number * len(files) // int(images)]).convert("RGB"), Image.Exif()
        if number % 2:
            exif[0x112] = 2 + number // 2 % 7
            picture = picture.transpose(Image.Transpose[_STORED[exif[0x112] - 2]])
        picture.save(photos / f"{number}.jpg", quality=95, exif=exif)
    for name, title in MODELS.items():
        if {"all", name} & set(model.split(",")):
            source = _study(bench) if name == "study" else name
            found = bench.call(
                "benchmarks.onnx_agreement:compare", name=source, photos=photos, out=bench.folder()
            )
            yield {"Model": title, **found.result}


def _study(bench):
    classes = sorted((bench.data / "imagenette" / "train").iterdir())[:3]
    data = link_sample(
        [file for folder in classes for file in sorted(folder.iterdir())[:10]], 30, bench.folder()
    )
    bench.cli("study", "--data", data, "--methods", "auto", "--repeats", 1, "--out", out := bench.folder())
    return out


def compare(name, photos, out):
    from kerasrepr import Predictor
    from kerasrepr.export import export_model

    model = _build(name, photos)
    expected = Predictor(model, precision="float32")(photos)
    found = Predictor(export_model(model, out, format="onnx"))(photos)
    return {
        "Same top class": f"{(found.argmax(1) == expected.argmax(1)).sum()} of {len(found)}",
        "Classes chosen": len(set(expected.argmax(1))),
        "Largest difference in a probability": f"{np.abs(found - expected).max():.0e}",
    }


def _build(name, photos):
    """Random weights give nearly every photo one class, so their outputs are standardised on 20 photos."""
    import keras

    from kerasrepr import Predictor, load_model
    from kerasrepr.data import find_images
    from kerasrepr.models import ResNet18, get_architecture, update_info

    keras.utils.set_random_seed(0)
    if name == "dap":
        model = ResNet18(weights="a1_in1k", classes=20, head="dap")
    elif name in MODELS and "." not in name:
        model = get_architecture(name)(classes=20)
    elif "dinov2" in name and name in MODELS:
        body = load_model(name)
        model = keras.Model(body.input, keras.layers.Dense(20, "softmax")(body.output))
    else:
        return load_model(name)
    update_info(model, class_names=tuple(map(str, range(20))))
    scores = np.log(Predictor(model, precision="float32")(find_images(photos)[:20]) + 1e-30)
    scale = 1 / scores.std(axis=0)
    standard = keras.layers.Dense(20, "softmax", name="standardised")
    whole = keras.Model(model.input, standard(keras.ops.log(model.output + 1e-30)))
    standard.set_weights([np.diag(scale), -scale * scores.mean(axis=0)])
    return whole
