"""Answering a coding agent's pre-tool hook. It runs before every tool call, so it imports little."""
