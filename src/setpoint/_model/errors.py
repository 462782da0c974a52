"""Errors that are the user's to mend. Each message names the cure, and the CLI prints it bare."""


class SetpointError(Exception):
    """Something that a message explains better than a traceback."""


class DefinitionError(SetpointError, TypeError):
    """A model, controller or operator is defined wrongly."""


class UsageError(SetpointError, ValueError):
    """A call or a command was given something that cannot work."""


class DecodeError(SetpointError, ValueError):
    """An object does not fit its model. The message names the object and the field."""
