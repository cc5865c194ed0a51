"""Distillation by the flow of the solution procedure (Yim, Joo, Bae and Kim, 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import keras
import numpy as np
from keras import layers, ops

from kerasrepr.errors import InputError
from kerasrepr.layers.base import Shape, Tensor, serializable
from kerasrepr.smalldata.model.teacher import TeacherAndStudent, direction, require_share
from kerasrepr.smalldata.model.trunk import stage_ends, tapped
from kerasrepr.training import Method, Task


def flow_matrix(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean product of each channel of one map with each of a later one, (batch, m, n).

    A larger first map is max-pooled to the size of the second.
    """
    large, small = np.array(first.shape[1:3]), np.array(second.shape[1:3])
    if (large > small).any():
        strides = large // small
        first = ops.max_pool(first, tuple((large - (small - 1) * strides).tolist()), tuple(strides.tolist()))
    return ops.einsum("bhwm,bhwn->bmn", first, second) / int(small.prod())


@serializable
class FlowDistance(keras.Layer):
    """Takes `[student_maps, teacher_maps]` and returns the mean squared distance of their flow matrices.

    Each list has the maps at the ends of its stages, and the two agree in their channels. Every matrix is
    first scaled to unit length, so that one rate suits every teacher.
    """

    keep_float32 = True

    def call(self, maps: Sequence[Sequence[Tensor]]) -> Tensor:
        student, teacher = ([direction(flow_matrix(*ends)) for ends in pairwise(own)] for own in maps)
        errors = ops.concatenate(student, axis=1) - ops.concatenate(teacher, axis=1)
        return ops.sum(ops.square(errors), axis=1) / len(student)

    def compute_output_shape(self, input_shapes: Sequence[Sequence[Shape]]) -> Shape:
        return input_shapes[0][0][:1]


@dataclass(frozen=True)
class Flow(Method):
    """Imitate how features flow through a teacher's stages, and then train on the labels.

    The teacher may have any classes. Where the two differ in channels, a 1x1 convolution that is later
    thrown away joins them.

    Attributes:
        share: Of the epochs, for the first stage.
    """

    name = "fsp"
    space = "model"
    needs = ("teacher",)

    share: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share("share", self.share)

    def train(self, task: Task) -> keras.Model:
        pair = TeacherAndStudent(task)
        own, theirs = stage_ends(task.model), stage_ends(pair.teacher)
        if (count := min(len(own), len(theirs))) < 2:
            raise InputError("fsp needs two feature maps in each model. Use --method fitnets or distill.")
        student = pair.ask_student(tapped(task.model, _spread(own, count)))
        teacher = pair.ask_teacher(tapped(pair.teacher, _spread(theirs, count)))
        for at, channels in enumerate(x.shape[-1] for x in teacher):
            if student[at].shape[-1] != channels:
                start = keras.initializers.GlorotUniform((task.batches.seed + at) % 2**31)
                student[at] = layers.Conv2D(channels, 1, kernel_initializer=start)(student[at])
        recipe = pair.imitate("the teacher's flow", FlowDistance()([student, teacher]), self.share)
        task.fit("the labels", recipe=recipe)
        return task.model


def _spread(names: list[str], count: int) -> list[str]:
    return [names[round(at)] for at in np.linspace(0, len(names) - 1, count)]
