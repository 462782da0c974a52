"""Karmada's scheduler. Private: use it as `setpoint run scheduler` or `setpoint karmada schedule`.

`examine` says whether a binding needs a pass. `decide` makes one, through the stages `filtering`,
`capacity`, `selection` (with `regions`) and `assignment` (with `sharing`). `results` turns the outcome into
what is written. Only `controller` does I/O.
"""
