"""Readers: from a file or directory to samples.

`dispatch` selects the reader for a path. To add a file format, add one module to `formats`; see `register_reader`.
To add a table format, add one module to `gatewise.data.tables.formats`.
"""
