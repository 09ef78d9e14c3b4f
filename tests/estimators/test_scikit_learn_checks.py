from sklearn.utils.estimator_checks import parametrize_with_checks

import gatewise as gw
from gatewise.networks import FrontConfig, RecurrentConfig

SETTINGS = {"network": RecurrentConfig(8, dense_size=16), "epochs": 8, "batch_size": 64, "learning_rate": 0.05}
EXTRACTOR_NETWORK = RecurrentConfig(
    8, dense_size=16, front=FrontConfig(segments=2, width=8, filters=16, readout_filters=64)
)

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "a repeated sample changes the batches; a weight does not",
}


@parametrize_with_checks(
    [
        gw.SequenceClassifier(**SETTINGS, random_state=0),
        gw.SequenceClassifier(**SETTINGS | {"network": EXTRACTOR_NETWORK}, random_state=0),
        gw.SequenceRegressor(**SETTINGS, random_state=0),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_passes_check(estimator, check):
    check(estimator)
