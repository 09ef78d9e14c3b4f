"""Building an estimator from a model file."""

from typing import Any

from gatewise._utils.files import StrPath
from gatewise.deployment.model_file import read_model_file
from gatewise.estimators.registry import find_estimator_class


def load(path: StrPath) -> Any:
    """Load a fitted estimator. No code in the file is executed or imported.

    Args:
        path: A ``.gw`` file written by an estimator's `save` method.

    Returns:
        The fitted estimator, on the CPU, with its classes, scaling, column names, sampling rate and reading options.
            It can be cloned and fitted again.

    Raises:
        ModelFileError: If the file is damaged, is not a model file or has a newer format version, or if it uses a
            registered activation whose name is unknown or now denotes a different function.

    Examples:
        >>> import tempfile, gatewise as gw
        >>> model = gw.SequenceClassifier(epochs=1).fit([[0, 1, 2], [2, 1, 0]], ["up", "down"])
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     model.save(f"{directory}/model.gw")
        ...     load(f"{directory}/model.gw").classes_.tolist()
        ['down', 'up']
    """
    return read_model_file(path, lambda name: getattr(find_estimator_class(name), "from_fitted_state", None))
