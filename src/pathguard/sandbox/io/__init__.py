"""Pipes and threads."""
