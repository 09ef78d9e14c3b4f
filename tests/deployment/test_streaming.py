import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.fitted_models import CHANNELS, get_fitted_model, make_prices, make_recordings, predict_batch


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
@pytest.mark.parametrize("window", [None, 1, 5])
def test_update_predicts_last_window_for_any_chunking(kind, window):
    model, frames, length = get_fitted_model(kind), make_recordings(1, 60)[0], window or 14
    stream = model.stream(window)
    for stops in ([*range(1, 20)], [2, 13, 14, 45, 60]):
        for start, stop in zip([0, *stops], stops, strict=False):
            prediction = stream.update(frames[start] if stop == start + 1 else frames[start:stop])
            expected = predict_batch(model, frames[None, max(stop - length, 0) : stop])[0]
            assert_allclose(prediction, expected, rtol=1e-6, atol=1e-6, strict=True)
            assert stream.ready == (stop >= length)
        stream.reset()


def test_update_returns_forecast_of_forecaster():
    model, series = get_fitted_model("forecaster"), make_prices()
    stream = model.stream()
    assert np.isfinite(stream.update(series[0])).all()
    assert not stream.ready
    assert_allclose(stream.update(series[1:30]), model.predict(series[:30]), rtol=1e-6)
    assert stream.ready


@pytest.mark.parametrize("chunk", [[1, 2], np.ones((3, 5)), np.ones((1, 4, 3)), [1, np.inf, 3], list("abc"), {"ax": 1}])
def test_update_leaves_stream_unchanged_for_invalid_chunk(chunk):
    model, frames = get_fitted_model("classifier"), make_recordings(1)[0]
    stream = model.stream()
    before = stream.update(frames[:5])
    with pytest.raises(ValueError, match=r"channels|infinite|numbers"):
        stream.update(chunk)
    assert_array_equal(stream.update([]), before)
    assert stream.label(0, hold=2) is None
    assert_allclose(stream.update(frames[5:]), model.predict_proba([frames])[0], atol=1e-6)


def test_update_matches_channel_names_and_copies_buffer():
    model, frames = get_fitted_model("classifier"), make_recordings(1)[0]
    table = (
        pd.DataFrame(frames, columns=CHANNELS).assign(note="x")[["az", "note", "ax", "ay"]].rename(columns=str.upper)
    )
    stream, buffer = model.stream(), frames[:4].copy()
    stream.update(buffer)
    buffer[:] = 0
    stream.update(table.iloc[4])
    stream.update(table.iloc[5].to_dict())
    assert_allclose(stream.update(table[6:]), model.predict_proba([frames])[0], atol=1e-6)


def test_label_requires_same_top_class_for_hold_updates():
    model = get_fitted_model("classifier")
    stream, history, labels = model.stream(4), [], set()
    assert stream.label() is None
    for frame in make_recordings(1, 80)[0]:
        history.append(stream.update(frame))
        for threshold, hold in [(0, 1), (0, 3), (0.45, 2), (1, 1)]:
            recent, top_class = np.array(history[-hold:]), history[-1].argmax()
            is_stable = (
                len(recent) == hold
                and (recent.argmax(axis=1) == top_class).all()
                and recent[:, top_class].min() >= threshold
            )
            assert stream.label(threshold, hold) == (model.classes_[top_class] if is_stable else None)
            labels.add(stream.label(threshold, hold))
    assert len(labels) > 2


def test_stream_rejects_unsupported_calls():
    with pytest.raises(ValueError, match="no time axis"):
        get_fitted_model("image_classifier").stream()
    with pytest.raises(ValueError, match="window"):
        get_fitted_model("classifier").stream(0)
    with pytest.raises(ValueError, match="only a classifier"):
        get_fitted_model("regressor").stream().label()
