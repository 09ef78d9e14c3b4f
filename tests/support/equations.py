"""The published equations, implemented independently of the library."""

import torch


def sigmoid(x):
    return 1 / (1 + torch.exp(-x))


def squared_sigmoid(x):
    return sigmoid(x) ** 2


def elu(x):
    return torch.where(x > 0, x, torch.exp(x) - 1)


def compute_gru_step(
    x, states, weights, *, gate=sigmoid, candidate=torch.tanh, reset="after", update="keep", dropout_mask=1
):
    """`dropout_mask` multiplies the state in the recurrent products."""
    (h,) = states
    (w_r, w_z, w_c), (u_r, u_z, u_c), (b_r, b_z, b_c), (d_r, d_z, d_c) = (weight.chunk(3) for weight in weights)
    r = gate(x @ w_r.T + (dropout_mask * h) @ u_r.T + b_r + d_r)
    z = gate(x @ w_z.T + (dropout_mask * h) @ u_z.T + b_z + d_z)
    if reset == "after":
        c = candidate(x @ w_c.T + b_c + r * ((dropout_mask * h) @ u_c.T + d_c))
    else:
        c = candidate(x @ w_c.T + (r * dropout_mask * h) @ u_c.T + b_c + d_c)
    return [z * h + (1 - z) * c if update == "keep" else (1 - z) * h + z * c]


def compute_sst_gru_step(*args, **kwargs):
    return compute_gru_step(*args, gate=squared_sigmoid, reset="before", update="write", **kwargs)


def compute_mopgru_step(x, states, weights, *, gate=sigmoid):
    (h,) = states
    (w_r, w_z, w_c), (u_r, u_z, u_c) = weights[0].chunk(3), weights[1].chunk(3)
    b_r, b_z, b_c = (weights[2] + weights[3]).chunk(3)
    r = gate(x @ w_r.T + h @ u_r.T + b_r)
    z = gate((x @ w_z.T + h @ u_z.T) * r + b_z)
    return [(1 - z) * h + z * elu(x @ w_c.T + (r * h) @ u_c.T + b_c)]


def compute_lstm_step(x, states, weights, *, gate=sigmoid, candidate=torch.tanh, dropout_mask=1):
    (h, c), (w, u, b, d) = states, weights
    i, f, g, o = (x @ w.T + (dropout_mask * h) @ u.T + b + d).chunk(4, dim=-1)
    c = gate(f) * c + gate(i) * candidate(g)
    return [gate(o) * candidate(c), c]


class UnrolledLayer(torch.nn.Module):
    """Runs one of the step functions above in a loop, on float64 copies of the weights of a single forward layer."""

    def __init__(self, step, layer):
        super().__init__()
        self.step = step
        for name in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"):
            self.register_parameter(name, torch.nn.Parameter(getattr(layer, name).detach().double()))

    def forward(self, x, hx):
        states, outputs = [state[0] for state in (hx if isinstance(hx, tuple) else [hx])], []
        for frame in x:
            states = self.step(frame, states, list(self.parameters()))
            outputs.append(states[0])
        return torch.stack(outputs), [state[None] for state in states]
