"""Private: the stories that `setpoint demo` plays, one module each."""
