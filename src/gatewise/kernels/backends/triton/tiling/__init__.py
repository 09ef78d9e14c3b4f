"""Strategies that distribute a layer over Triton programs, and emit its recurrent products."""
