"""Private: queue, context, controller, operator, leader election, journal and metrics."""
