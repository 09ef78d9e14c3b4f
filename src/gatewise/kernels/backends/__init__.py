"""The implementations of a recurrent layer: reference, ATen, generated CPU code and Triton."""
