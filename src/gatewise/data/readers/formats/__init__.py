"""One module for each file format. Each registers its readers with `register_reader`.

All modules in this package are imported by the first call of `read`, so a module must import a slow library, such as
pandas, SciPy or Pillow, inside its reader function.
"""
