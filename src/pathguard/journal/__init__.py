"""The record of what an agent did, and undo."""
