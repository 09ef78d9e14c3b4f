"""Device selection and seeding."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from gatewise._utils.formatting import format_parameter
from gatewise.exceptions import ParameterError


def find_device(name: str | torch.device) -> torch.device:
    """Resolve the device `name`, such as "cuda", to an available device with an index.

    Raises:
        ParameterError: If `name` is invalid, or this machine has no such device.
    """
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ParameterError(
            f"{format_parameter('device')} must be a name such as 'cpu', 'cuda' or 'cuda:1', got {name!r}"
        ) from error
    if device.type == "cpu":
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    count = torch.accelerator.device_count() if accelerator and accelerator.type == device.type else 0
    if (device.index or 0) >= count:
        raise ParameterError(
            f"device {str(device)!r} is not available: torch {torch.__version__} finds {count} {device.type} devices "
            "here. Use the device 'cpu', or install a build of torch for your GPU"
        )
    return torch.device(device.type, torch.accelerator.current_device_index() if device.index is None else device.index)


@contextmanager
def use_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device` with `seed`, and restore their states after the block."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            module = torch.get_device_module(device)
            stack.enter_context(torch.accelerator.device_index(device.index))
            stack.callback(module.set_rng_state, module.get_rng_state(device), device)
            module.manual_seed(seed)
            # Some cuDNN convolutions accumulate their gradients in a nondeterministic order.
            for flag, value in (("deterministic", True), ("benchmark", False)):
                stack.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
                setattr(torch.backends.cudnn, flag, value)
        yield
