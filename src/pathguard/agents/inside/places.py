"""Where a profile's paths are on this machine."""

import os

from pathguard.agents.inside.model import AgentError, File, Profile
from pathguard.base.display import quoted


class Places:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.folders: dict[str, str] = {}  # by label
        self.variables: dict[str, str] = {}  # that make the agent find them inside
        for label, (variable, usual, below) in profile.folders.items():
            base = os.path.expanduser(os.environ.get(variable) or usual)
            if not os.path.isabs(base):
                raise AgentError(f"{variable} must be an absolute path, not {quoted(base)}.")
            self.folders[label] = os.path.normpath(os.path.join(base, below))
            if os.environ.get(variable) or not below:
                self.variables[variable] = base

    def of(self, path: str) -> str:
        label, _, rest = path.partition("/")
        return os.path.expanduser(path) if label == "~" else f"{self.folders[label]}/{rest}"

    def of_file(self, file: File) -> str:
        is_moved = os.environ.get(self._profile.folders[file.path.partition("/")[0]].variable)
        return self.of(file.otherwise if file.otherwise and not is_moved else file.path)

    def in_state(self, path: str) -> str:
        """Where the agent's own copy lies, below the project's state folder."""
        return f"agents/{self._profile.name}/{path}"
