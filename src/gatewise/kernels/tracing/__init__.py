"""Converts torch functions, and the derivatives that autograd computes for them, to graphs of primitives.

Tracing does not depend on the device.

1. `activation` runs an activation and its backward pass on a small tensor. `op_recorder` lowers each ATen op to the
   primitives with the table in `aten`, expands composite ops with torch's decompositions, and rejects any other op
   before it runs. Captured tensors become leaves, so they receive gradients. A second trace with another batch size
   must give the same graph, and a third without gradients the same result.
2. `step` traces the cell in the same way, with the activations' graphs inlined and each matrix product left opaque.
3. `gatewise.kernels.ir.stages` splits that graph into element-wise stages between the products.

A trace contains Python numbers as constants, so each call verifies it. `fingerprint` does that without running torch's
standard modules, or functions that read only numbers and torch. Any other activation runs on a small tensor, while
`call_recorder` compares its torch calls with the traced ones and `state` detects side effects.
"""
