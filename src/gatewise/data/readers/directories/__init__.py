"""Directories whose files are the samples, or that contain a training and a test split."""
