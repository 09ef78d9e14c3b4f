"""Autograd functions and `torch.library` ops over the back ends."""
