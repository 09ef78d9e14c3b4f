"""One module per model. `prepare_classifier` returns an unfitted classifier, and `X_train` and `X_test` for it."""
