"""Keeping machines in step through a folder that something else carries between them. See docs/sync.md."""
