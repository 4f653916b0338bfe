"""The examples and losses of the `paper` preset, and its SyncNet."""
