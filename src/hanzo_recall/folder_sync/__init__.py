"""Keeping machines in step through a folder. See docs/sync.md.

A carrier is whatever copies the folder between machines, such as Dropbox, Syncthing or git.
"""
