"""The bundled controllers. Only `setpoint.operators.ocm.addon` is public; run the rest by name."""
