"""The sandbox's own failure."""


class SandboxError(OSError):
    """A command could not be confined as the policy asks, so it was not run, or was ended."""
