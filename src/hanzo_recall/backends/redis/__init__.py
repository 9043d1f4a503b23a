"""The parts of the Redis backend. What runs on the server is in `lua/`."""
