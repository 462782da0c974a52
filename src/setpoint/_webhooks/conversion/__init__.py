"""Converts objects between the versions of a kind, so that a round trip loses nothing (G10)."""
