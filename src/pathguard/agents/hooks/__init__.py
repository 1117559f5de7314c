"""Answering a coding agent's hooks. One runs before every tool call, so they import little."""
