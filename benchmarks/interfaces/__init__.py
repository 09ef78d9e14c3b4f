"""How long each way of using gatewise takes: ``make bench-interfaces``."""
