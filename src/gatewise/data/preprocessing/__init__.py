"""Execution of a `ReadPlan`.

`arrays` and `tables` reduce their input to a `Signal`, and `pipeline` resamples it and cuts it into samples, for every
format. `series` builds a `TimeSeries`. No module here opens a file or depends on a model, and `arrays` loads no pandas.
"""
