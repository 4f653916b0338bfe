"""Adapters for voice agent frameworks. Each needs the extra of its name."""
