"""The kernels of a recurrent layer. `plan` launches them; `forward` and `backward` generate them."""
