"""Every command, from the shell and from Python, on a small input and a larger one."""

import pkgutil

from benchmarks.harness import imagenet_photos, link_sample

MODEL = "resnet18.a1_in1k"
FUNCTIONS = {
    "models": "benchmarks.commands:listing",
    "inspect": "kerasrepr.data.summary:inspect_images",
    "export": "kerasrepr.export:export_model",
}
"""Those that are not `kerasrepr.NAME`."""


def measure(bench, command="all"):
    bench.cli("predict", MODEL, imagenet_photos(bench, 1))  # untimed, as it may download the weights
    for name, size, arguments, options in cases(bench):
        if {"all", name} & set(command.split(",")):
            outs = [{"out": bench.folder() / options["out"]} if "out" in options else {} for _ in range(2)]
            flags = [f"--{key}={value}" for key, value in (options | outs[0]).items()]
            shell = bench.cli(name, *arguments, *flags)
            python = bench.call(
                "benchmarks.commands:run", name=name, arguments=arguments, **options | outs[1]
            )
            yield {"Command and input": f"`{name}`{size and ': '}{size}", "Shell": shell, "Python": python}


def cases(bench):
    """Yield each command, its input in words, its arguments and its options."""

    def sample(name, count, pattern="train/*/*"):
        return link_sample(sorted((bench.data / name).glob(pattern)), count, bench.folder())

    photos = {count: imagenet_photos(bench, count) for count in (1, 10, 500)}
    cifar = {count: sample("cifar10", count) for count in (200, 10_000)}
    yield "models", "", [], {}
    yield "inspect", "200 of CIFAR-10", [], {"data": cifar[200]}
    yield "inspect", "all 60,000", [], {"data": bench.data / "cifar10"}
    for count, data in cifar.items():
        brief = {"data": data, "epochs": 1, "out": "run"}
        yield "train", f"LeNet-5, one epoch on {count:,} of CIFAR-10", ["lenet5"], brief
        yield "compare", f"two such runs on {count:,}", ["lenet5"], brief | {"seeds": 2}
    for count in (1, 500):
        size, data = f"{count} photo{'s' * (count > 1)}", {"data": photos[count]}
        yield "evaluate", size, [MODEL], data
        yield "predict", size, [MODEL, photos[count]], {}
        yield "features", size, [MODEL], data | {"layer": "stage4", "pooling": "avg", "out": "features.npz"}
    for count in (1, 10):
        yield "explain", f"{count} photo{'s' * (count > 1)}", [MODEL, photos[count]], {"out": "maps"}
    for model in (MODEL, "resnet50.a1_in1k"):
        yield "export", f"`{model}`", [model], {"out": "versions"}
    quick = {"methods": "auto", "repeats": 1, "out": "study"}
    yield "study", "`auto` alone, one repeat, 40 otoscope frames", [], quick | {"data": sample("ear", 40)}


def run(name, arguments, **options):
    arguments += [options.pop("data")] if "data" in options else []
    pkgutil.resolve_name(FUNCTIONS.get(name, f"kerasrepr:{name}"))(*arguments, **options)


def listing():
    from kerasrepr.listing import LISTINGS
    from kerasrepr.weights import published_for

    return {name: published_for(name) for name in LISTINGS}
