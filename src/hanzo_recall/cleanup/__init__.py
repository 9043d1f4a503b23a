"""`tidy`: finding what a person or an agent should judge in a store, and carrying out their verdicts."""
