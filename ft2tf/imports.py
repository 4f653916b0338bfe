"""Deferred imports of large libraries."""

import threading

# Held for each one that may run on several threads. Entering one package by two of its modules at once can deadlock.
import_lock = threading.RLock()
