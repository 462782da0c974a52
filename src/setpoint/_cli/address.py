"""HOST:PORT, as `--http` takes it."""

import argparse


def address(text: str) -> tuple[str, int]:
    host, colon, port = text.removeprefix("http://").rstrip("/").rpartition(":")
    bare_ipv6 = ":" in host and not host.startswith("[")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536) or bare_ipv6:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not HOST:PORT, as in 127.0.0.1:8080, [::1]:8080 or :8080"
        )
    return host.strip("[]"), int(port)
