"""Keeps an app in each cluster that a label selects, and gathers their status on the hub."""
