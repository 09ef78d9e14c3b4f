"""Generators of the matrix routines that the recurrent kernels call."""
