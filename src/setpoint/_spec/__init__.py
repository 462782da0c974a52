"""What an author declares: controllers, scopes and outcomes. It is checked here, and nothing runs."""
