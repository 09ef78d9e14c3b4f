from importlib.resources import files

import numpy as np
import pytest

from gatewise.data import load_japanese_vowels


def test_load_japanese_vowels_matches_published_description():
    train, test = load_japanese_vowels("train"), load_japanese_vowels("test")
    assert np.bincount(train.y).tolist() == [0] + [30] * 9
    test_counts = np.bincount(test.y)[1:]
    assert (test_counts.sum(), test_counts.min(), test_counts.max()) == (370, 24, 88)
    lengths = np.concatenate([train.lengths, test.lengths])
    assert (lengths.min(), lengths.max()) == (7, 29)
    assert len(train.channels) == len(test.channels) == 12
    assert train.X[0][:2, :2] == pytest.approx(np.array([[1.860936, -0.207383], [1.891651, -0.193249]]))


def test_package_includes_japanese_vowels_credit():
    credit = (files("gatewise.data") / "samples" / "japanese_vowels.md").read_text(encoding="utf-8")
    assert all(words in credit for words in ("Kudo", "Toyama", "Shimbo", "CC BY 4.0"))


def test_load_japanese_vowels_rejects_unknown_split():
    with pytest.raises(ValueError, match="'train' or 'test'"):
        load_japanese_vowels("validation")
