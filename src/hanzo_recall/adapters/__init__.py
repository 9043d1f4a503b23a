"""Adapters for agent frameworks. Each needs an extra of its own, so this package imports none of them."""
