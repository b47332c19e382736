"""Waiting, spawning and stopping, written once for threads and event loops."""
