"""Putting pathguard into a coding agent's settings, and taking it out again."""
