"""Private: turns OpenAPI schemas into models."""
