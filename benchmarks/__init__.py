"""Benchmarks of the layers against baselines. `python -m benchmarks --help` lists the options."""
