"""The `ImageClassifier` estimator."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gatewise.estimators.classification import NetworkClassifier
from gatewise.estimators.input_adapters import ImageAdapter
from gatewise.estimators.network_builders import ImageNetworkBuilder, resolve_activations
from gatewise.networks import ImageConfig


@dataclass(eq=False, repr=False, kw_only=True)
class ImageClassifier(NetworkClassifier):
    """Classifies images with the NIPUNA paper's convolutional network (CCNN), or with a dense network.

    `X` is a `(samples, height, width[, channels])` array of raw pixels, or the result of `gatewise.read`. An array with
    its channels first raises `DataError`. `y` has a name or an integer for each image.

    Args:
        activation: The activation after each convolution and hidden dense layer: a name, or a preset, of which the
            dense activation is used.
        dense_activation: A name, function or module that overrides `activation`. A module is copied.
        network: `"ccnn"` (or `"plain"`) is 3 x 3 convolutions of 32 and 64 filters, each with a 2 x 2 max-pool, then
            dropout 0.25, a dense layer of 128, batch normalization and dropout 0.5, with He-normal weights. `"auto"`
            adds a convolution for each doubling of the side past 128, and may change between releases. `"dense"` is
            dense layers of 512, 256, 256 and 128. Or a `gatewise.networks.ImageConfig`.
        epochs: The number of passes over the data. `"auto"` gives about 2,000 updates, in 5 to 100 epochs.
        batch_size: The maximum number of samples in one update. The batches of an epoch have nearly equal sizes.
        optimizer: `"adam"` or `"sgd"`.
        momentum: Adam's first beta, or SGD's momentum.
        learning_rate: The peak learning rate.
        schedule: `"cosine"` warms up for a tenth of the updates and then decays. Or `"constant"`.
        weight_decay: The decoupled weight decay, as in AdamW, for both optimizers.
        max_gradient_norm: The norm to which gradients are clipped. None disables clipping.
        early_stopping: `"auto"` stops early if `fit` receives `X_val`. True also does so without `X_val`, by holding
            out whole groups, or else the latest samples, with no duplicate or overlapping window on both sides. False
            never stops early, but still records the validation metrics.
        validation_fraction: The fraction of the data that `early_stopping=True` holds out.
        patience: The number of epochs without improvement after which training stops and restores the best weights.
        monitor: The validation metric for early stopping: `"loss"` or `"accuracy"`.
        label_smoothing: The fraction of each label's probability that is distributed over all classes. It keeps the
            loss above 0.
        class_weight: `"balanced"`, or a dict from class to weight. It multiplies the `sample_weight` of `fit`.
        calibrate: Whether to scale the logits by the factor that maximizes the likelihood of held-out samples. A factor
            below 1 also shifts them toward the class priors. Without a validation set of at least 20 samples, this
            trains up to two more networks, each on half of the data. It is skipped if fewer than 6 samples can be held
            out.
        check_range: Whether prediction raises `DataError` for pixels on another scale than in `fit`, such as 0 to 1
            instead of 0 to 255.
        device: The training device, such as `"cuda"`. The fitted model is on the CPU, and predicts there.
        verbose: Whether to show a progress bar on standard error.
        random_state: A seed. It reproduces a fit exactly on the same machine with the same number of threads, and gives
            every activation the same initial weights, batches and dropout masks.

    Attributes:
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
        history_: A dict for each epoch, with `epoch` and `loss`, and with validation `val_loss` and `val_accuracy`.
        module_: The trained torch module, from raw pixels to calibrated logits. `module_.calibration` holds the factor
            and the shift, and `module_.config` the resolved `network`.
        schema_: The image shape, pixel scale and reading options of the training data.
        n_channels_in_: The number of colour channels.

    Examples:
        >>> import numpy as np
        >>> bars = np.stack([np.eye(6), np.eye(6)[::-1]] * 4)
        >>> ImageClassifier(random_state=0).fit(bars, ["falling", "rising"] * 4).predict(bars[:1])
        array(['falling'], dtype='<U7')
    """

    activation: str = field(default="nipuna", kw_only=False)
    network: Literal["auto", "ccnn", "plain", "dense"] | ImageConfig = "auto"
    batch_size: int = 64

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _make_input_adapter(self) -> ImageAdapter:
        return ImageAdapter(self.check_range)

    def _make_network_builder(self) -> ImageNetworkBuilder:
        return ImageNetworkBuilder(self.network, resolve_activations(self.activation, self.dense_activation))
