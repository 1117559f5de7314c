"""The one error of this package."""


class SettingsError(ValueError):
    """An agent's settings cannot be read or changed safely."""
