"""A role's password, in its Secret and in the form that PostgreSQL stores."""

import hashlib
import hmac
import secrets
from base64 import b64encode
from datetime import datetime
from typing import NamedTuple

from setpoint.kinds.core_v1 import Secret

ISSUED_AT = "postgres.example.com/issued-at"
_ITERATIONS = 4096


class Password(NamedTuple):
    value: bytes
    issued_at: datetime


def new_password(now: datetime) -> Password:
    return Password(secrets.token_urlsafe(32).encode(), now.replace(microsecond=0))


def password_in(secret: Secret) -> Password | None:
    """None if it is incomplete. So removing the annotation asks for a new password."""
    try:
        issued_at = datetime.fromisoformat(secret.metadata.annotations[ISSUED_AT])
    except (KeyError, ValueError):
        return None
    value = secret.data.get("password")
    return Password(value, issued_at) if value and issued_at.tzinfo else None


def verifier_of(password: bytes, unique: str) -> str:
    """SCRAM-SHA-256, as in `pg_authid`. The password itself then shows in no statement and no server log.

    The salt follows from `unique`, so what the server holds can be compared with this.
    """
    salt = hashlib.sha256(unique.encode()).digest()[:16]
    salted = hashlib.pbkdf2_hmac("sha256", password, salt, _ITERATIONS)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (b64encode(part).decode() for part in (salt, stored_key, server_key))
    return "SCRAM-SHA-256${}:{}${}:{}".format(_ITERATIONS, *parts)
