"""The one place where a user's file becomes text, so that all files may be saved in the same ways."""

import json


def text_of(raw: bytes, *, errors: str = "strict") -> str:
    """UTF-8, or what a byte order mark names: the `>` of Windows PowerShell writes UTF-16."""
    return raw.decode(json.detect_encoding(raw), errors)
