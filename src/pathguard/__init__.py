"""Keeps an AI coding agent inside its project folder.

The names in `__all__` are the public surface. Everything in the sub-packages may change.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.base.errors import PolicyError
    from pathguard.guard.api import Guard
    from pathguard.guard.refusal import Denied, Verdict
    from pathguard.journal.api import Journal
    from pathguard.journal.errors import JournalError
    from pathguard.policy.model import Policy
    from pathguard.sandbox.api import Sandbox
    from pathguard.sandbox.completed import Completed
    from pathguard.sandbox.errors import SandboxError
    from pathguard.sandbox.process import Process
    from pathguard.tools.api import Tools
    from pathguard.tools.results import ToolResult

__version__ = "0.2.0"
__all__ = [
    "Completed",
    "Denied",
    "Guard",
    "Journal",
    "JournalError",
    "Policy",
    "PolicyError",
    "Process",
    "Sandbox",
    "SandboxError",
    "ToolResult",
    "Tools",
    "Verdict",
]

# Imported on first use: the command line starts once per agent action, and pays for each import.
_HOMES = {
    "Completed": "sandbox.completed",
    "Denied": "guard.refusal",
    "Guard": "guard.api",
    "Journal": "journal.api",
    "JournalError": "journal.errors",
    "Policy": "policy.model",
    "PolicyError": "base.errors",
    "Process": "sandbox.process",
    "Sandbox": "sandbox.api",
    "SandboxError": "sandbox.errors",
    "ToolResult": "tools.results",
    "Tools": "tools.api",
    "Verdict": "guard.refusal",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pathguard' has no attribute {name!r}")
        return getattr(__import__(f"pathguard.{_HOMES[name]}", fromlist=[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
