"""The MCP server, hooks, set-up and framework adapters: translation only."""
