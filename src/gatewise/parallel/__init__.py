"""A cached job runner on joblib or Dask. The entry point is `runner.run_jobs`.

This module imports nothing, because a new worker must be able to import `watchdog` without loading torch.
"""
