"""The layers of a study's model: flips and turns of the image, and pooling by mean and deviation."""

import keras
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable


@serializable
class Orientations(keras.layers.Layer):
    """Turns a batch of square images into their eight flips and quarter turns, one whole batch after another.

    The first is the batch itself, so the first `batch` rows of any later layer belong to upright images.
    """

    count = 8

    def call(self, images: Tensor) -> Tensor:
        mirrored = ops.concatenate([images, ops.flip(images, axis=2)], axis=0)
        flipped = ops.concatenate([mirrored, ops.flip(mirrored, axis=1)], axis=0)
        return ops.concatenate([flipped, ops.swapaxes(flipped, 1, 2)], axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0] and input_shape[0] * self.count, *input_shape[1:])


@serializable
class MeanOverOrientations(keras.layers.Layer):
    """Averages the feature vectors of each image's `Orientations`."""

    def call(self, features: Tensor) -> Tensor:
        return ops.mean(ops.reshape(features, (Orientations.count, -1, features.shape[-1])), axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0] and input_shape[0] // Orientations.count, input_shape[1])


@serializable
class MomentPooling(keras.layers.Layer):
    """Reduces a feature map to each channel's mean over space, followed by each one's standard deviation."""

    keep_float32 = True

    def call(self, maps: Tensor) -> Tensor:
        mean = ops.mean(maps, axis=(1, 2), keepdims=True)
        variance = ops.mean(ops.square(maps - mean), axis=(1, 2))
        return ops.concatenate([mean[:, 0, 0], ops.sqrt(variance + 1e-6)], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 2 * input_shape[-1])


@serializable
class PatchPooling(MomentPooling):
    """Follows each channel's mean and deviation with its largest and least value, and its mean in the middle.

    The middle is half of the map's height and width. The extremes notice what only a few patches show.
    """

    def call(self, maps: Tensor) -> Tensor:
        rows, columns = (slice(side // 4, side - side // 4) for side in maps.shape[1:3])
        extremes = [ops.max(maps, axis=(1, 2)), ops.min(maps, axis=(1, 2))]
        middle = ops.mean(maps[:, rows, columns], axis=(1, 2))
        return ops.concatenate([super().call(maps), *extremes, middle], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 5 * input_shape[-1])
