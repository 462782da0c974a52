"""The one life cycle of an operator, whoever starts it: the CLI, a program, a test or the simulator."""
