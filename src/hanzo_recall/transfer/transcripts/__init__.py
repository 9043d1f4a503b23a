"""The transcripts of coding agents, as one memory a turn. Hooks and `import` both read them here."""
