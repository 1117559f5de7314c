"""The error for settings that cannot be used."""


class PolicyError(ValueError):
    """A policy is wrong, or could not be read. Nothing looser is used in its place."""
