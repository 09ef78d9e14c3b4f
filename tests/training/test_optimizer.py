import copy

import pytest
import torch
from torch import nn

from gatewise.training import TrainingConfig
from gatewise.training.optimizer import FusedOptimizer


@pytest.mark.parametrize("max_norm", [0.05, 1e3, None])
@pytest.mark.parametrize(("name", "momentum"), [("adam", 0.9), ("sgd", 0.8), ("sgd", 0)])
def test_fused_optimizer_matches_torch_optimizers_and_clipping(name, momentum, max_norm):
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    model[0].bias.requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2))
    reference = copy.deepcopy(model)
    optimizer = FusedOptimizer(
        model.parameters(), TrainingConfig(1, 1, 1, 0.1, name, momentum, max_gradient_norm=max_norm)
    )
    native_optimizer = torch.optim.AdamW(reference.parameters(), weight_decay=0.1)
    if name == "sgd":
        native_optimizer = torch.optim.SGD(reference.parameters(), momentum=momentum)

    # Adam ignores a constant scale of the gradients, so only a changing one shows the clipping.
    for rate, scale in [(0.1, 1), (0.05, 30), (0.02, 0.01), (0.03, 5)]:
        x = torch.randn(8, 3)
        for network in (model, reference):
            (scale * network(x).square().mean()).backward()
        optimizer.step(rate)
        nn.utils.clip_grad_norm_(reference.parameters(), max_norm or torch.inf)
        for parameter in reference.parameters():
            if name == "sgd" and parameter.grad is not None:
                parameter.data *= 1 - rate * 0.1
        native_optimizer.param_groups[0]["lr"] = rate
        native_optimizer.step()
        native_optimizer.zero_grad()

    torch.testing.assert_close(model.state_dict(), reference.state_dict())
