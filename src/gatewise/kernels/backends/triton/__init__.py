"""The fused GPU back end: Triton source generated from the IR. Triton is imported only to compile a kernel.

The loop over time is inside the kernel, so the number of launches does not grow with the step count. A kernel is
compiled for a cell, its activations, `hidden_size`, the dtype and the kind of padding, but not for the batch size, the
step count or `input_size`. Triton caches it on disk.

- **Up to 128 units** (`tiling.registers`). One program runs one sequence up to that sequence's length, with the hidden
  weights in its registers, on the float32 cores.
- **More units** (`tiling.sharded`). Several programs split the hidden axis of 16 sequences, on the tensor cores. They
  exchange states through global memory and synchronize before each product, in a cooperative launch.
- **Outside the loop.** The input projection and the weight gradients run on cuBLAS (`cublas_products`), or in three
  small kernels where the cost of calling cuBLAS would dominate (`fused_products`).

States, sums and saved values are float32 for every dtype. No sum uses atomics, so results are bitwise reproducible.
Under `TRITON_INTERPRET=1` the kernels take CPU tensors, which is how the tests run without a GPU.
"""
