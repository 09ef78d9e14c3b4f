import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset

import gatewise as gw
from gatewise.study import probes

LENGTHS = [4, 7, 1, 5]
FORWARD_PROBES = [probes.gate_values, probes.saturation, probes.activation_histograms, probes.layer_outputs]
BACKWARD_PROBES = [probes.gradient_histograms, probes.gradient_through_time]


class RecurrentClassifier(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.head = nn.Sequential(nn.BatchNorm1d(5), nn.Dropout(), nn.ReLU(inplace=True), nn.Linear(5, 2))

    def forward(self, x, lengths=None):
        return self.head(self.layer(x, **({} if lengths is None else {"lengths": lengths}))[1][-1])


def compute_reference(layer, samples, gate=torch.sigmoid):
    """Return the gate values, states and final states from torch's documented equations, sample by sample."""
    gates, states, finals = {}, {}, []
    for x in samples:
        for index in range(layer.num_layers):
            outputs = []
            for suffix in ("", "_reverse")[: 1 + layer.bidirectional]:
                name = type(layer).__name__ + f" layer {index}" * (layer.num_layers > 1) + suffix.replace("_", " ")
                W, U, b, c = (getattr(layer, f"{prefix}_l{index}{suffix}") for prefix in gw.nn.base.WEIGHT_NAMES)
                h = cell_state = x.new_zeros(layer.hidden_size)
                steps = []
                for frame in x.flip(0) if suffix else x:
                    if layer.mode == "GRU":
                        (xr, xz, xn), (hr, hz, hn) = (W @ frame + b).chunk(3), (U @ h + c).chunk(3)
                        r, z = gate(xr + hr), gate(xz + hz)
                        step_gates = {"reset": r, "update": z, "candidate": torch.tanh(xn + r * hn)}
                        h = (1 - z) * step_gates["candidate"] + z * h
                    else:
                        i, f, g, o = (W @ frame + b + U @ h + c).chunk(4)
                        cell_state = gate(f) * cell_state + gate(i) * g.tanh()
                        step_gates = {"input": gate(i), "forget": gate(f), "candidate": g.tanh(), "output": gate(o)}
                        step_gates["memory"], h = cell_state.tanh(), gate(o) * cell_state.tanh()
                    for gate_name, values in step_gates.items():
                        gates.setdefault((name, gate_name), []).append(values.detach())
                    steps.append(h)
                states.setdefault(name, []).append(steps)
                outputs.append(torch.stack(steps[::-1] if suffix else steps))
                finals.append(h)
            x = torch.cat(outputs, dim=1)
    return {key: torch.stack(values) for key, values in gates.items()}, states, finals


def assert_histogram(rows, values):
    counts, edges = np.histogram(values.detach().numpy(), len(rows))
    assert rows["count"].tolist() == counts.tolist()
    np.testing.assert_allclose([*rows["left"], rows["right"].iloc[-1]], edges, atol=1e-9)


def make_ragged_case(layer_type, form):
    options = {"gate": "squared_sigmoid"} if layer_type.__module__.startswith("gatewise") else {}
    layer = layer_type(3, 5, num_layers=2, bidirectional=True, batch_first=form != "mask", **options).double()
    samples = [3 * torch.randn(length, 3, dtype=torch.float64) for length in LENGTHS]
    X, inputs = nn.utils.rnn.pad_sequence(samples, batch_first=True, padding_value=torch.nan), {}
    if form == "packed":
        X = pack_padded_sequence(X, LENGTHS, batch_first=True, enforce_sorted=False)
    elif form == "lengths":
        inputs = {"lengths": LENGTHS}
    elif form == "mask":  # Gaps between the valid steps too.
        X = torch.stack([X, X * torch.nan], dim=2).flatten(1, 2).transpose(0, 1)
        inputs = {"mask": ~X[..., 0].isnan()}
    else:
        X = samples
    return (
        layer,
        X,
        inputs,
        compute_reference(layer, samples, (lambda x: x.sigmoid() ** 2) if options else torch.sigmoid),
    )


CASES = [(layer_type, form) for layer_type in (gw.nn.GRU, gw.nn.LSTM) for form in ("packed", "lengths", "mask", "list")]
CASES += [(layer_type, form) for layer_type in (nn.GRU, nn.LSTM) for form in ("packed", "list")]


@pytest.mark.parametrize(("layer_type", "form"), CASES)
def test_gate_values_and_outputs_match_equations(layer_type, form):
    layer, X, inputs, (gates, states, _) = make_ragged_case(layer_type, form)
    table = probes.gate_values(layer, X, bins=7, **inputs).groupby(["layer", "gate"])
    summary = probes.saturation(layer, X, **inputs).set_index(["layer", "gate"])
    assert set(table.groups) == set(summary.index) == set(gates)
    for key, values in gates.items():
        assert_histogram(table.get_group(key), values)
        low, high = (-0.8, 0.8) if key[1] in ("candidate", "memory") else (0.1, 0.9)
        expected = [values.mean(), (values < low).double().mean(), (values > high).double().mean()]
        np.testing.assert_allclose(summary.loc[key, ["mean", "low", "high"]], expected)

    top = zip(*list(states.values())[2:], strict=True)
    outputs = [
        torch.cat([torch.stack(forward), torch.stack(backward[::-1])], dim=1).detach() for forward, backward in top
    ]
    assert_histogram(probes.activation_histograms(layer, X, **inputs), torch.cat(outputs))
    [means] = probes.layer_outputs(layer, X, **inputs).values()
    np.testing.assert_allclose(means, [output.mean(0).tolist() for output in outputs], atol=1e-6)


@pytest.mark.parametrize(("layer_type", "form"), CASES)
def test_gradient_through_time_matches_autograd(layer_type, form):
    layer, X, inputs, (_, states, finals) = make_ragged_case(layer_type, form)

    def compute_loss(outputs, _):
        return (outputs[1] if layer.mode == "GRU" else outputs[1][0]).square().sum((0, 2))

    table = probes.gradient_through_time(layer, X, loss=compute_loss, **inputs)
    total = torch.stack(finals).square().sum()
    for name, samples in states.items():
        norms = [[float(g.norm()) for g in torch.autograd.grad(total, s[::-1], retain_graph=True)] for s in samples]
        rows = table[table["layer"] == name]
        assert rows["steps_back"].tolist() == list(range(7))
        np.testing.assert_allclose(rows["norm"], pd.DataFrame(map(pd.Series, norms)).mean())


def test_sst_gru_gradient_decays_at_analytic_rate():
    layer = gw.nn.SSTGRU(1, 4)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    table = probes.gradient_through_time(layer, torch.zeros(200, 2, 1), loss=lambda out, _: out[1].sum(-1))
    np.testing.assert_allclose(table["norm"], 2 * 0.75 ** np.arange(200), rtol=1e-4)


@pytest.mark.parametrize("layer_type", [nn.GRUCell, gw.nn.GRUCell])
def test_probes_match_for_cell_loop_and_layer_subclass(layer_type):
    class CellLoop(nn.Module):
        def __init__(self):
            super().__init__()
            self.GRU = layer_type(3, 5)

        def forward(self, x, h=None):
            for frame in x:
                h = self.GRU(frame, h)
            return h

    class FinalStateGRU(nn.GRU):
        def forward(self, x):
            return super().forward(x)[1][0]

    loop, last, X = CellLoop().double(), FinalStateGRU(3, 5).double(), torch.randn(6, 4, 3)
    last.load_state_dict({f"{name}_l0": weight for name, weight in loop.GRU.state_dict().items()})
    for probe in (probes.gate_values, probes.gradient_through_time):
        pd.testing.assert_frame_equal(probe(loop, X).drop(columns="layer"), probe(last, X).drop(columns="layer"))


def test_saturation_counts_channels_and_separates_calls_of_shared_module():
    class SharedReluNetwork(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.dense, self.relu = nn.Conv2d(1, 4, 3), nn.Linear(4, 10), nn.ReLU(inplace=True)

        def forward(self, x):
            return self.relu(self.dense(self.relu(self.conv(x)).mean((2, 3))))

    net, X = SharedReluNetwork(), torch.randn(600, 1, 6, 6)
    with torch.no_grad():
        net.conv.bias[0], net.dense.bias[:3], net.dense.bias[3:] = -50, -50, 50
    table = probes.saturation(net, X.numpy())
    assert table[["layer", "units", "dead"]].values.tolist() == [["relu", 4, 0.25], ["relu after dense", 10, 0.3]]
    assert table["low"][0] == pytest.approx(float((net.conv(X) <= 0).double().mean()))
    assert probes.activation_histograms(net, X).query("layer == 'conv'")["left"].min() < -40


@pytest.mark.parametrize(
    ("name", "low", "high"), [("swish", 1, 0), ("nipuna", 1, 0), ("leaky_relu", 0, 0), ("squared_tanh", 1, 2)]
)
def test_saturation_counts_only_values_in_flat_tail(name, low, high):
    X = torch.tensor([[-9.0], [-0.05], [0.5], [3.0], [9.0]])
    table = probes.saturation(gw.nn.make_activation(name), X)
    assert table[["low", "high", "dead"]].values.tolist() == [[low / 5, high / 5, 0]]


def test_batched_histograms_match_single_call():
    net = nn.Sequential(nn.Linear(3, 6), gw.nn.NIPUNA(), nn.Linear(6, 4)).double()
    X, y = torch.randn(600, 3, dtype=torch.float64), torch.arange(600) % 4
    cross_entropy(net(X), y).backward()
    for arguments in ((X, y), (X.numpy(), y.tolist()), (DataLoader(TensorDataset(X, y), 250, shuffle=True),)):
        table = probes.gradient_histograms(net, *arguments).groupby("layer")
        assert list(table.groups) == ["0.weight", "2.weight"]
        assert_histogram(table.get_group("0.weight"), net[0].weight.grad)
        assert_histogram(probes.activation_histograms(net, arguments[0]).query("layer == '1'"), net[:2](X))


def test_histograms_count_non_finite_values_separately():
    table = probes.activation_histograms(nn.ReLU(), torch.tensor([[1.0, torch.nan, torch.inf, 3.0]]), bins=2)
    assert table[["left", "count", "not_finite"]].values.tolist() == [[1, 1, 2], [2, 1, 2]]


@pytest.mark.parametrize("probe", FORWARD_PROBES + BACKWARD_PROBES)
@pytest.mark.parametrize("layer_type", [nn.GRU, gw.nn.SSTGRU])
def test_probe_does_not_modify_model_even_after_error(probe, layer_type):
    net, X = RecurrentClassifier(layer_type(3, 5, 2, batch_first=True, dropout=0.5)), torch.randn(8, 6, 3)
    net(X).sum().backward()
    net.head[1].eval()
    net.layer.bias_hh_l0.requires_grad_(False)

    def get_state():
        tensors = [*net.state_dict().values(), *(p.grad for p in net.parameters()), X, torch.get_rng_state()]
        modules = [(type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in net.modules()]
        flags = [p.requires_grad for p in net.parameters()], torch.backends.cudnn.enabled, torch.is_grad_enabled()
        return [tensor.tolist() for tensor in tensors], modules, flags, repr(net)

    before, options = get_state(), {} if probe is probes.layer_outputs else {"training": True}
    with torch.inference_mode():
        assert len(probe(net, X.clone(), **options))
    with pytest.raises(RuntimeError):
        probe(net, X[..., :2], **options)
    assert get_state() == before


def test_beta_history_records_value_at_each_call():
    net, history, expected = nn.Sequential(gw.nn.NIPUNA(num_parameters=2)), probes.BetaHistory(), []
    optimizer = torch.optim.SGD(net.parameters(), 0.5)
    for _ in range(3):
        net(-torch.rand(4, 2)).sum().backward()
        optimizer.step()
        history(net)
        expected += net[0].beta.tolist()
    assert history.table["beta"].tolist() == expected
    assert history.table["epoch"].tolist() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: probes.gate_values(nn.Linear(3, 2), torch.ones(4, 3)), "no GRU or LSTM"),
        (lambda: probes.gradient_through_time(nn.RNN(3, 2), torch.ones(4, 3)), "no GRU or LSTM"),
        (lambda: probes.saturation(nn.Linear(3, 2), torch.ones(4, 3)), "torch.relu"),
        (lambda: probes.saturation(gw.SequenceClassifier(), torch.ones(4, 3)), "fitted"),
        (lambda: probes.gradient_histograms(nn.Linear(3, 2), torch.ones(4, 3), [0, 1, 2, 3]), "loss="),
        (lambda: probes.gradient_histograms(nn.Linear(3, 2), np.ones((4, 3)), [0, 1]), "y has 2"),
        (lambda: probes.activation_histograms(nn.ReLU(), torch.ones(4, 3), bins=0), "bins"),
    ],
)
def test_probes_reject_invalid_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_probes_accept_classifier_with_raw_sequences_and_labels():
    random, history = np.random.default_rng(0), probes.BetaHistory()
    X, y = [100 + random.normal(size=(5 + n % 4, 2)) for n in range(12)], np.array(["sit", "run", "walk"] * 4)
    model = gw.SequenceClassifier("nipuna", epochs=3, random_state=0).fit(X, y, callback=history)
    [beta] = [m.beta.item() for m in model.module_.modules() if isinstance(m, gw.nn.NIPUNA)]
    assert history.table["epoch"].tolist() == [1, 2, 3]
    assert history.table["beta"].iloc[-1] == beta != 1

    *_, features, logits = probes.layer_outputs(model, X).values()
    np.testing.assert_allclose(features, model.transform(X), atol=1e-5)
    errors = torch.from_numpy(logits).softmax(dim=1).numpy() - (y[:, None] == model.classes_)
    table = probes.gradient_histograms(model, gw.data.Dataset(X, y), bins=1)
    gradient = errors.T @ features / 12
    np.testing.assert_allclose(table.iloc[-1][["left", "right"]].tolist(), [gradient.min(), gradient.max()], atol=1e-5)
    probabilities = model.module_.calibration(torch.from_numpy(logits)).softmax(dim=1)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)
    with pytest.raises(ValueError, match="class swim"):
        probes.gradient_through_time(model, X, ["swim"] * 12)


def test_probes_accept_regressor_image_classifier_and_forecaster():
    X = np.random.default_rng(0).normal(size=(12, 8, 8))
    series = np.sin(np.arange(60.0)) + X.ravel()[:60]
    series[40] = np.nan
    for model, data in [
        (gw.SequenceRegressor(epochs=1), (X, X[:, 0, 0])),
        (gw.ImageClassifier(epochs=1), ((X > 0).astype(np.uint8), np.arange(12) % 2)),
        (gw.Forecaster(horizon=2, epochs=1), (series,)),
    ]:
        model.set_params(random_state=0).fit(*data)
        assert "activation" in set(probes.saturation(model, data[0])["gate"])
        table = probes.gradient_histograms(model, *data)
        assert table["count"].sum() == sum(p.numel() for p in model.module_.parameters() if p.dim() > 1)


def test_probes_keep_float64_precision_of_estimator():
    X = np.random.default_rng(0).normal(size=(16, 6, 2))
    X, y = 48 + 1e-6 * X, 1.7e9 + X.mean(axis=(1, 2))
    model = gw.SequenceRegressor(causal=True, epochs=2, random_state=0).fit(X, y)
    errors = []

    def record_squared_error(outputs, targets):
        errors.append(outputs[:, 0] - targets)
        return errors[-1].square()

    probes.gradient_histograms(model, X, y, loss=record_squared_error)
    np.testing.assert_allclose(errors[0].detach(), model.predict(X) - y, atol=1e-4)
