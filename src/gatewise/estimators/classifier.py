"""The `SequenceClassifier` estimator."""

from dataclasses import dataclass

from gatewise.estimators.classification import NetworkClassifier
from gatewise.estimators.sequence import SequenceEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(SequenceEstimator, NetworkClassifier):
    """Classifies sequences with a recurrent network whose activations are configurable.

    `X` is a `(samples, time, channels)` or `(samples, time)` array, a list of `(time, channels)` or `(time,)` arrays of
    any lengths, a list of DataFrames, whose channels are matched by name, or the result of `gatewise.read`. After a fit
    on a `(samples, time)` table, other tables need the same columns: pass another length as a list, or as `(samples,
    time, 1)`.

    Pass unscaled and unpadded values. NaN, a masked value and an error code such as -9999 are missing, but still count
    as steps. Infinity raises `DataError`. Each channel is standardized, ignoring a few outliers, and stays in float64
    until then if float32 would round it by over about 1% of a typical step. A constant or empty channel is ignored, but
    one channel must vary.

    `y` has a name or an integer for each sample. A sample without any value is predicted as the class priors, unless
    the training data had such samples.

    Args:
        activation: A preset (`"sst"`, `"standard"`, `"sst_gates"`, `"sst_head"` or `"shifted"`), or the name of an
            activation for the dense layers, with sigmoid gates.
        gate: A name, function or module that overrides the preset's gate activation. A module is copied.
        candidate: The same for the candidate activation, which is otherwise tanh, or ELU in a MOPGRU.
        dense_activation: The same for the activation of the hidden dense layers.
        cell: `"gru"`, `"mopgru"` or `"lstm"`.
        reset: Where a GRU applies its reset gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"after"`.
        update: The meaning of a GRU's update gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"keep"`.
        network: `"auto"` places a feature extractor before a bidirectional layer of 64 units, with sizes derived from
            the data. It may change between releases. `"plain"` is two forward layers of 64 units, their last output and
            a dense layer of 64, and is causal. Or a `gatewise.networks.RecurrentConfig`.
        causal: Whether each step depends only on earlier steps, which allows a stateful export. `network="auto"` is
            then one forward layer of 64 units, its last output, layer normalization and a dense layer of 64. A config
            loses `bidirectional`, and must have no `front`, `stride` or `max_pool`, and a `pooling` of `"last"` or
            `"mean"`.
        channels_first: Whether arrays are `(samples, channels, time)`, as in aeon and tsai. Streams and ONNX graphs use
            the same layout. None assumes not, and raises if the axes appear swapped. False skips that check.
        epochs: The number of passes over the data. With a feature extractor, `"auto"` gives about 300 to 2,000 updates:
            at the default batch size, 300 epochs for up to 32 samples, 30 for 400 to 2,000, and 5 from 13,000. Without
            one, it gives about 2,000 updates, in 5 to 100 epochs.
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
        check_range: Whether prediction raises `DataError`, with a channel and both ranges, for input far outside the
            training range. A smaller change of units is not detected, such as a tenfold smaller signal without an
            offset, for a model that was also trained on samples at rest.
        device: The training device, such as `"cuda"`. The fitted model is on the CPU, and predicts there.
        verbose: Whether to show a progress bar on standard error.
        random_state: A seed. It reproduces a fit exactly on the same machine with the same number of threads, and gives
            every activation the same initial weights, batches and dropout masks.

    Attributes:
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
        history_: A dict for each epoch, with `epoch` and `loss`, and with validation `val_loss` and `val_accuracy`.
            With a feature extractor, `loss` is that of the augmented samples.
        module_: The trained torch module. `module_(x, lengths=None)` maps a raw `(batch, time, channels)` tensor to
            calibrated logits. `module_.calibration` holds the factor and the shift, and `module_.config` the resolved
            `network`. `module_.spec.indicator_channels` lists the channels whose missing-value masks are inputs. With a
            feature extractor, `module_.front.lost` holds the unmarked values that count as missing.
        schema_: The channels, sampling rate and reading options of the training data.
        n_channels_in_: The number of channels.
        window_: The median length of the training samples.
        n_features_in_: The number of columns, after a fit on a `(samples, time)` table.
        feature_names_in_: Their names, if that table had string column names.

    Examples:
        >>> rising, falling = [0, 1, 2, 3], [3, 2, 1]
        >>> SequenceClassifier(random_state=0).fit([rising, falling], ["up", "down"]).predict([falling])
        array(['down'], dtype='<U4')
    """
