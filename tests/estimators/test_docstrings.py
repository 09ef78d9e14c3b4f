import inspect
import re

import pytest

import gatewise as gw


@pytest.mark.parametrize(
    "estimator_class", [gw.SequenceClassifier, gw.SequenceRegressor, gw.ImageClassifier, gw.Forecaster]
)
def test_estimator_docstring_lists_every_parameter(estimator_class):
    # mkdocstrings does not merge the `Args:` section of a base class.
    arguments_section = inspect.getdoc(estimator_class).partition("Args:\n")[2].partition("\n\n")[0]
    documented_names = re.findall(r"^    (\w+):", arguments_section, re.MULTILINE)
    assert sorted(documented_names) == sorted(estimator_class().get_params())
