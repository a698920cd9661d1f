"""Telling people what happens as it happens: events, statuses and mail."""
