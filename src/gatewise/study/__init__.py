"""The parent package of `gatewise.study.probes`."""
