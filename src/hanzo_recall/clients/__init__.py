"""Fitting into agents' clients: their config files, and Claude Code's hooks."""
