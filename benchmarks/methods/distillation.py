"""Distillation from a teacher, and from unlabelled images, beside plain training.

kerasrepr train lenet5 --data DATA/cifar10 --out TEACHER
python -m benchmarks.methods.distillation DATA OUT TEACHER

Validation and test images come from CIFAR-10's test split, which the teacher never trained on.
"""

from benchmarks.methods.paired import Experiment, arguments, report
from benchmarks.methods.regularisers import DECAY, PLAIN, cifar, settings


def experiments(data, teacher):
    labelled, unlabelled = cifar(data)
    common = {"per_class": 50, "batch_size": 64}
    taught = {
        "distill": settings("distill", "temperature", 2, 4),
        "fitnets": settings("fitnets", "temperature", 2, 4),
        "fsp": [{"method": "fsp"}, {"method": "fsp", **DECAY}],
    }
    yield Experiment(
        "From a teacher: LeNet-5, CIFAR-10, 50 per class",
        "lenet5",
        labelled,
        {**common, "epochs": 100},
        {"plain": PLAIN[:2], **taught},
        {variant: {"teacher": teacher} for variant in taught},
    )
    # Two stages of 56 epochs, the second with 40% of generated labels, take the steps of 150 epochs.
    generated = [
        {"method": "data-distill", "epochs": 56, "keep": keep, **more}
        for keep in (0.25, 0.5)
        for more in ({}, DECAY)
    ]
    yield Experiment(
        "From unlabelled images: LeNet-5, CIFAR-10, 50 per class and 5,000 unlabelled",
        "lenet5",
        labelled,
        {**common, "epochs": 150},
        {"plain": PLAIN, "data-distill": generated},
        {"data-distill": {"target": unlabelled}},
    )


if __name__ == "__main__":
    options = arguments(__doc__, "teacher")
    report(experiments(options.data, options.teacher), options)
