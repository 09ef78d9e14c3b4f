"""The sections of the benchmark. Each module's `measure_section` yields its rows of the results file."""
