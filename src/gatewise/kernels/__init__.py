"""Runs a recurrent cell over a sequence, in plain torch or in generated code.

Each formula is written once, as a torch function in `gatewise.cells` or `gatewise.functional`. The reference back end
calls it in a loop. The fused back ends trace it, so they contain no equation and no derivative of their own.

Imports point one way: `dispatch`, `ops`, `backends`, `tracing`, `ir`, `cache`.
"""
