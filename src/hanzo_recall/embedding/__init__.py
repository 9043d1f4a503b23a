"""Search by meaning: embedders, and keeping every memory embedded."""
