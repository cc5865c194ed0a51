"""The one optimizer: SGD with momentum, with Muon on convolution kernels, or Adam throughout."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from kerasrepr.layers.base import Tensor, on_tensorflow

ADAM_MEMORY = 0.999


def orthogonalize(matrix: Tensor, dtype: str = "float32", steps: int = 3) -> Tensor:
    """Push a matrix's singular values towards 1 by Newton-Schulz steps, with Muon's coefficients.

    Each step multiplies the matrix by a polynomial of its Gram matrix. The steps are taken on that small
    matrix alone, in float32, which leaves only two large products, in `dtype`.
    """
    tall = matrix.shape[0] > matrix.shape[1]
    x = ops.cast(matrix, dtype)
    gram = ops.cast(ops.transpose(x) @ x if tall else x @ ops.transpose(x), "float32")
    scale = ops.rsqrt(ops.trace(gram) + 1e-20)
    gram, product = gram * (scale * scale), None
    constant = 3.4445 * ops.eye(gram.shape[0])
    for step in range(steps):
        factor = constant - 4.775 * gram + 2.0315 * (gram @ gram)
        product = scale * factor if product is None else product @ factor
        if step < steps - 1:
            gram = factor @ gram @ factor
    product = ops.cast(product, dtype)
    return ops.cast(x @ product if tall else product @ x, matrix.dtype)


class Momentum(keras.optimizers.Optimizer):
    """SGD as the papers ran it, with Muon for convolution kernels if `muon_ratio` is set.

    Keras's own differ where it matters here: its SGD decays weights outside the momentum, about ten times
    more weakly, and its Muon skips convolutions.

    Args:
        learning_rate: A number or a schedule.
        momentum: For both kinds of update.
        nesterov: For the SGD update; Muon's always looks ahead.
        decay: Added to the gradient of each SGD-trained kernel as `decay * kernel`.
        muon_ratio: Muon's rate over SGD's.
        muon_decay: Muon's decay, which is decoupled.
        muon_dtype: The arithmetic of the orthogonalisation.
        adam_ratio: If not 0, Adam makes every update, at this many times SGD's rate and without decay.
        boosts: Multiplies the rate of some variables, by `id`.
    """

    def __init__(
        self,
        learning_rate: float | Callable[[Tensor], Tensor],
        momentum: float = 0.9,
        nesterov: bool = False,
        decay: float = 0.0,
        muon_ratio: float = 0.0,
        muon_decay: float = 0.0,
        muon_dtype: str = "float32",
        adam_ratio: float = 0.0,
        boosts: Mapping[int, float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov, self.decay = momentum, nesterov, decay
        self.muon_ratio, self.muon_decay, self.muon_dtype = muon_ratio, muon_decay, muon_dtype
        self.adam_ratio = adam_ratio
        self._boost_of = dict(boosts or {}).get
        self.rate_scale = self.add_variable((), "ones", "float32", name="rate_scale")

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")
        self.squares = self.add_optimizer_variables(variables, "square") if self.adam_ratio else []
        self.boosts = [self._boost_of(id(variable), 1.0) for variable in variables]
        self.is_kernel = [variable.name == "kernel" for variable in variables]

    def finalize_variable_values(self, var_list: list[keras.Variable]) -> None:
        """Do nothing at the end of a `fit`, since a run may be made of several."""

    def adopt_average(self, variables: list[keras.Variable]) -> None:
        """End a run: replace the variables by their moving averages, if those are kept."""
        super().finalize_variable_values(variables)

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        rate = ops.cast(learning_rate, "float32") * self.rate_scale * self.boosts[index]
        if self.adam_ratio:
            self._adam(
                gradient, variable, self.velocities[index], self.squares[index], rate * self.adam_ratio
            )
            return
        if self.muon_ratio and self.is_kernel[index] and len(variable.shape) == 4:
            self._muon(gradient, variable, self.velocities[index], rate * self.muon_ratio)
            return
        if self.decay and self.is_kernel[index]:
            gradient = gradient + self.decay * variable
        self._sgd(gradient, variable, self.velocities[index], rate)

    def _sgd(self, gradient: Tensor, variable: Tensor, velocity: keras.Variable, rate: Tensor) -> None:
        if on_tensorflow():  # one pass over memory in place of five, which matters for fc6
            import tensorflow as tf

            tf.raw_ops.ResourceApplyKerasMomentum(
                var=variable.handle,
                accum=velocity.value.handle,
                lr=rate,
                grad=gradient,
                momentum=self.momentum,
                use_nesterov=self.nesterov,
            )
            return
        step = self.momentum * velocity - rate * gradient
        self.assign(velocity, step)
        self.assign_add(variable, self.momentum * step - rate * gradient if self.nesterov else step)

    def _adam(
        self, gradient: Tensor, variable: Tensor, mean: keras.Variable, square: keras.Variable, rate: Tensor
    ) -> None:
        first, second, epsilon = self.momentum, ADAM_MEMORY, 1e-8
        steps = ops.cast(self.iterations + 1, "float32")
        powers = ops.power(first, steps), ops.power(second, steps)
        if on_tensorflow():
            import tensorflow as tf

            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=mean.value.handle,
                v=square.value.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=first,
                beta2=second,
                epsilon=epsilon,
                grad=gradient,
            )
            return
        self.assign(mean, first * mean + (1 - first) * gradient)
        self.assign(square, second * square + (1 - second) * ops.square(gradient))
        length = rate * ops.sqrt(1 - powers[1]) / (1 - powers[0])
        self.assign_sub(variable, length * mean / (ops.sqrt(square) + epsilon))

    def _muon(self, gradient: Tensor, variable: Tensor, velocity: keras.Variable, rate: Tensor) -> None:
        step = self.momentum * velocity + gradient
        self.assign(velocity, step)
        matrix = ops.reshape(gradient + self.momentum * step, (-1, variable.shape[-1]))
        gain = max(1.0, matrix.shape[1] / matrix.shape[0]) ** 0.5
        direction = ops.reshape(orthogonalize(matrix, self.muon_dtype), variable.shape)
        self.assign(variable, (1 - rate * self.muon_decay) * variable - (rate * gain) * direction)
