"""Informers and their stores, and the subscriptions that turn a change into a wake-up."""
