"""`setpoint plan`: the real runtime, on a transport that stores nothing and remembers what it would have."""
