"""Saving, exporting and streaming a `FittedModel`. This package imports no estimator."""
