"""One module per command. Each imports the library inside its function, so that ``--help`` loads no torch."""
