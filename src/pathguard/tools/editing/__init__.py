"""Edits, patches and diffs as operations on text. Nothing here touches a file."""
