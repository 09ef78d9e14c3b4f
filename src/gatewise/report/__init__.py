"""Figures and HTML reports from plain tables, without torch. The public plotting API is `gatewise.plots`."""
