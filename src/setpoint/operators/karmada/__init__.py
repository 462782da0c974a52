"""Karmada's scheduler. Private: use it as `karmada-scheduler`, `setpoint run scheduler` or
`setpoint karmada schedule`.

`examine` says whether a binding needs a pass. `decide` makes one, through the stages `filtering`,
`ranking` (with `capacity` and `nodes`), `selection` (with `regions`) and `assignment` (with `sharing`).
`results` turns the outcome into what is written. Only `controller`, `scheduling` and `estimator` do I/O.
"""
