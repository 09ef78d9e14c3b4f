"""One module for each table format. Each registers its parser with `register_table_format`.

All modules in this package are imported for the first table, so a module imports a slow library inside its parser.
"""
