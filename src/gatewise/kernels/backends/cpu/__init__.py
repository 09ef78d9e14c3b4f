"""The fused CPU back end: SIMD code generated with llvmlite and run on the OpenMP threads of torch.

The code has the host's vector width: AVX-512, AVX2, SSE or NEON. A recurrent kernel is compiled for a cell, its
activations, `input_size` and `hidden_size`. The batch size and the step count are arguments, although they can select
a variant that shards the hidden axis or skips packing. Nothing is cached on disk. A layer's forward pass is one native
call, which covers both directions.

- **Blocks and chunks** (`recurrent.time_loop`). A thread advances up to 16 or 64 sequences together through all their
  steps. The input projection and the weight gradients run on chunks of 32 to 128 rows, while those are in cache.
- **Padding** (`recurrent.schedule`). `lengths`, `mask` and packed input all become a list of each sequence's valid
  rows, longest sequence first. A padded row is never read.
- **Threads** (`recurrent.partition`, `threads`). Up to `torch.get_num_threads()` threads split the batch, without
  barriers. For a small batch and large weights they split the hidden axis instead, and synchronize before each product.
  Without OpenMP, and in a forked child, a Python thread pool splits the batch.
- **Determinism.** The partition depends only on the sizes and the thread count, and partial sums are added in a fixed
  order. Another thread count or batch size may round differently.
- **Weights** (`linalg.packing`) are packed on every call, unless the call has only about a dozen rows.
- **Memory** (`memory`). Large buffers are reused: up to 256 MB of saved values per process, and up to 256 MB of scratch
  memory per Python thread.
- **Denormals** are flushed to zero inside the recurrent kernels, and the control register is then restored.
- **Bounds.** Kernels check none, so `gatewise.kernels.backends.operands` validates every tensor, in backward too.
"""
