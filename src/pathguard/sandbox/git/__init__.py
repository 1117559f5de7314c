"""What the sandbox must know of git, so that commits work and nothing is planted for the host to run."""
