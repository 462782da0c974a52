"""Text from objects, servers and files, made unable to forge a log line or drive a terminal."""

import logging
import unicodedata


def printable(text: str) -> str:
    """One line, with each control or invisible character written as Python would escape it."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or unicodedata.category(each) == "Zs" else repr(each)[1:-1]
        for each in text
    )


def indented(text: str) -> str:
    """For text that has lines of its own: all after the first are indented, so none passes for a new one."""
    return "\n  ".join(map(printable, text.split("\n")))


def escape_record(record: logging.LogRecord) -> bool:
    """A logging filter. It keeps the message as it was in `_unescaped`, for formats that quote it anyway."""
    try:
        message = record.getMessage()
    except (TypeError, ValueError, KeyError):
        return True  # the handler reports a format that does not fit its arguments
    if (escaped := printable(message)) != message:
        record.msg, record.args, record._unescaped = escaped, (), message
    if record.exc_info and not record.exc_text:
        record.exc_text = "  " + indented(logging.Formatter().formatException(record.exc_info))
    return True


def logger_named(name: str) -> logging.Logger:
    """A logger whose records are safe under any handler. A logger's filter does not cover its children."""
    logger = logging.getLogger(name)
    logger.addFilter(escape_record)
    return logger
