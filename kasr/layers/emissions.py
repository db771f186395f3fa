"""The two ways to score an HMM's states from a network's output."""

import warnings
from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import Shape, length_mask, serializable, width_of

_LEAST_PRIOR = 1e-5
_FRAMES_A_COMPONENT = 40
_ADDED_VARIANCE = 0.02  # Of features whose variance is 1.


@serializable
class ScaledLikelihoods(keras.Layer):
    """The log of each state's posterior over its prior: by Bayes, its likelihood up to a factor.

    Takes logits, `(batch, time, states)`, and their lengths, and returns scores of the same shape.
    The priors are a running mean of the posteriors seen in training.

    Args:
        prior_scale: The power of the priors.
        momentum: The share of the mean that a training step keeps.
    """

    def __init__(self, prior_scale: float = 1.0, momentum: float = 0.98, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"
        super().__init__(**kwargs)
        self.prior_scale, self.momentum = prior_scale, momentum

    def build(self, input_shape: Shape) -> None:
        even = keras.initializers.Constant(1 / width_of(input_shape))
        self.priors = self.add_weight(
            input_shape[-1:], even, trainable=False, aggregation="mean", name="priors"
        )

    def call(self, logits: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        log_probs = ops.log_softmax(logits)
        scores = log_probs - self.prior_scale * ops.log(ops.maximum(self.priors, _LEAST_PRIOR))
        if training and self.trainable:
            inside = length_mask(lengths, ops.shape(logits)[1])[..., None]
            posteriors = ops.where(inside, ops.exp(ops.stop_gradient(log_probs)), 0.0)
            # The old priors count as one frame, in case the batch has none.
            counts = ops.sum(posteriors, axis=(0, 1)) + self.priors
            mean = counts / ops.sum(counts)
            self.priors.assign(self.momentum * self.priors + (1 - self.momentum) * mean)
        return scores


@serializable
class GaussianMixtures(keras.Layer):
    """Each state's log-likelihood of `(batch, time, width)` features: `(batch, time, states)`.

    The features are reduced to their principal components, and a state has a mixture of Gaussians
    with diagonal covariance over those. `adapt` estimates it all; gradients change nothing.

    Args:
        components: Gaussians in a state's mixture.
        dimensions: Principal components kept, if the features are as wide.
    """

    def __init__(
        self, states: int, components: int = 8, dimensions: int = 32, **kwargs: Any
    ) -> None:
        kwargs["dtype"] = "float32"
        super().__init__(**kwargs)
        self.states, self.components, self.dimensions = states, components, dimensions

    def build(self, input_shape: Shape) -> None:
        width = width_of(input_shape)
        self.dimensions = min(self.dimensions, width)
        shape = (self.states, self.components, self.dimensions)

        def fixed(name: str, shape: tuple[int, ...], start: str = "zeros") -> keras.Variable:
            return self.add_weight(shape, start, trainable=False, name=name)

        self.centre = fixed("centre", (width,))
        self.axes = fixed("axes", (width, self.dimensions), "identity")
        self.log_shares = fixed("log_shares", shape[:2])
        self.means, self.variances = fixed("means", shape), fixed("variances", shape, "ones")

    def call(self, x: Tensor) -> Tensor:
        reduced = ops.matmul(x - self.centre, self.axes)
        means, variances = (
            ops.reshape(table, (-1, self.dimensions)) for table in (self.means, self.variances)
        )
        # The squared distances, multiplied out so that they are two matrix products.
        squares = ops.matmul(ops.square(reduced), ops.transpose(1 / variances))
        squares -= 2 * ops.matmul(reduced, ops.transpose(means / variances))
        squares += ops.sum(ops.square(means) / variances + ops.log(2 * np.pi * variances), axis=1)
        each = ops.reshape(-squares / 2, (*ops.shape(x)[:2], self.states, self.components))
        return ops.logsumexp(each + self.log_shares, axis=-1)

    def adapt(self, features: np.ndarray, states: np.ndarray) -> None:
        """Estimate the weights with scikit-learn, from `(frames, width)` and each frame's state.

        A state gets as many components as its frames bear. One without any fits no frame well.
        """
        from sklearn.decomposition import PCA
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        pca = PCA(self.dimensions, svd_solver="covariance_eigh").fit(features)
        axes = pca.components_.T / np.sqrt(pca.explained_variance_ + 1e-6)
        reduced = (features.astype(np.float64) - pca.mean_) @ axes
        shares = np.full(self.log_shares.shape, 1e-30)
        means, variances = np.zeros(self.means.shape), np.ones(self.means.shape)
        for state in np.flatnonzero(np.bincount(states) > 1):
            own = reduced[states == state]
            count = min(1 + len(own) // _FRAMES_A_COMPONENT, self.components)
            mixture = GaussianMixture(
                count, covariance_type="diag", reg_covar=_ADDED_VARIANCE, tol=0.01, random_state=0
            )
            # Frames of digital silence are all alike, and k-means warns of that.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                mixture.fit(own)
            shares[state, :count], means[state, :count] = mixture.weights_, mixture.means_
            variances[state, :count] = mixture.covariances_
        self.set_weights([pca.mean_, axes, np.log(shares), means, variances])
