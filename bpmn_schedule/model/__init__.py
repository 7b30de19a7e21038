"""Schedules, firings and instances as values, and the decisions about them that need no database."""
