"""Batched inference with bounded memory."""

from torch import Tensor, nn

from gatewise.networks.batching import BatchLoader, ForwardFunction, Inputs, get_device


def run_inference(module: nn.Module, inputs: Inputs, forward: ForwardFunction | None = None) -> Tensor:
    """Run a module on every sample, in evaluation mode and without gradients.

    Args:
        module: Takes a batch and its lengths. It stays in evaluation mode.
        inputs: The samples.
        forward: A method of `module` to call instead of the module itself.

    Returns:
        The outputs in sample order, on the CPU.
    """
    if module.training:
        module.eval()
    loader = BatchLoader(inputs, get_device(module))
    return loader.compute_outputs(forward or module, getattr(module, "min_step_count", 1))
