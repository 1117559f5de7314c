"""What a command can see: the system, toolchains, the roots less their secrets, and variables."""
