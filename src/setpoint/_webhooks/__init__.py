"""Admission and conversion webhooks: their answers, their port, their certificates and their registration."""
