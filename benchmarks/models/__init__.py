"""The default models beside their rivals: ``make bench-models``."""
