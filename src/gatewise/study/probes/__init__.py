"""Tables of a model's gate values, activations and gradients.

Each probe takes a torch module or a fitted estimator, and runs on a copy, so the model and torch's random state are
unchanged. `gatewise.plots` draws the tables.

For an estimator, `X` is what its ``fit`` accepts. For a module, `X` is one of:

- A NumPy array, a list or a `Dataset`, with samples first. It is run in batches of up to 256 samples, which may
  differ in length. Memory grows with the size of a batch, not with their number.
- A `DataLoader` of ``x`` or ``(x, y)``.
- A tensor, a `PackedSequence` or a tuple of arguments, which is passed in one call.

If the module has a recurrent layer with ``batch_first=False``, an array is passed in one call, and a list is rejected.
TorchScript modules are not supported.
"""

from gatewise.study.probes.activations import activation_histograms, gate_values, layer_outputs, saturation
from gatewise.study.probes.beta import BetaHistory
from gatewise.study.probes.gradients import gradient_histograms, gradient_through_time

__all__ = [
    "BetaHistory",
    "activation_histograms",
    "gate_values",
    "gradient_histograms",
    "gradient_through_time",
    "layer_outputs",
    "saturation",
]
