"""The `mcp` extra, without which there is no server."""

from importlib.util import find_spec

HOW_TO_INSTALL = "In pathguard's source folder, run: pip install '.[mcp]'"


def has_mcp() -> bool:
    return all(find_spec(name) for name in ("mcp", "mcp_types"))
