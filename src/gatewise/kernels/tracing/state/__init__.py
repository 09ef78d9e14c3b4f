"""Detects and undoes an activation's changes to Python state. A fused activation's code does not run at each step.

The search for that state follows containers, closures, default arguments and the globals that code names. Of an
object's attributes it follows those whose names occur in the code found so far, so a gate that reads `trainer.step`
does not pull in the trainer's data. The code of torch, gatewise, NumPy and the standard library is not searched: it
changes only its arguments.

The recorded values are compared after every trial run, and a change is undone, so a counter in an unfused activation
counts only real steps. The search is repeated only after a recorded value has changed.
"""
