"""What pathguard knows of git: its folder, its settings, and which of those can reach the host."""
