"""Finding memories: choosing those that may answer, ranking them, and fitting them into a reply."""
