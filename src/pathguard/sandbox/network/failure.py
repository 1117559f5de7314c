"""What the proxy answers when the policy is not the obstacle."""

from pathguard.base.display import describe
from pathguard.policy.hosts import Endpoint


class Failure(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def unreachable(endpoint: Endpoint, error: Exception, *, by_upstream: bool = False) -> Failure:
    status = 504 if isinstance(error, TimeoutError) else 502
    subject = "the upstream proxy " * by_upstream
    return Failure(status, f"{endpoint} is allowed, but {subject}gave no answer: {describe(error)[:200]}.")


def upstream_declined(endpoint: Endpoint, status: int) -> Failure:
    return Failure(502, f"{endpoint} is allowed, but the upstream proxy answered {status}.")
