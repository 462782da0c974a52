from tests.webhooks.kit import play  # noqa: F401
