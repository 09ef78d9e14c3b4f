"""The default classifier. Nothing is warmed up, so its times include compiling the kernels."""

from typing import Any

import torch

from gatewise import SequenceClassifier

PACKAGES = ("gatewise", "torch", "llvmlite")


def prepare_classifier(X_train: Any, X_test: Any, seed: int, threads: int, epochs: int | None) -> tuple[Any, Any, Any]:
    torch.set_num_threads(threads)
    classifier = SequenceClassifier(random_state=seed)
    return classifier.set_params(epochs=epochs) if epochs else classifier, X_train, X_test
