"""Keeps roles and databases in a PostgreSQL server, and their passwords in Secrets."""
