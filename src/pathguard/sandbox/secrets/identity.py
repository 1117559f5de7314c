"""The certificate authority that commands trust. Its key lies in pathguard's state, which no command sees.

It is kept, and so are the hosts' certificates, because making one means importing `cryptography`, which takes
longer than starting a sandbox. Nothing outside a sandbox is told to trust it, and removing it does no harm.
"""

import os
import re
import time
from _blake2 import blake2b
from contextlib import suppress
from typing import NamedTuple

from pathguard.base import state
from pathguard.base.display import quoted
from pathguard.base.locations import state_folder
from pathguard.base.settings_files import read_settings_file
from pathguard.guard import atomic
from pathguard.guard.beneath import LIST, Owned
from pathguard.sandbox.errors import SandboxError

_NAME = "authority.pem"
_FORMAT = 1
_KEPT_SECONDS = 30 * 86400  # of a host's certificate, which is valid for far longer


class Identity(NamedTuple):
    """Both in PEM."""

    key: bytes
    certificate: bytes

    @property
    def key_for_stand_ins(self) -> bytes:
        return blake2b(self.key, person=b"stand-ins").digest()


def load_or_make() -> Identity:
    path = f"{state_folder()}/{_NAME}"
    if not os.path.lexists(path):
        from pathguard.sandbox.secrets.certificates import new_authority

        os.makedirs(state_folder(), mode=0o700, exist_ok=True)
        with Owned(os.open(state_folder(), LIST)) as folder, suppress(FileExistsError):  # the first one wins
            atomic.put(folder, _NAME, new_authority(), None, overwrite=False, mode=0o600)
    blocks = re.findall(
        rb"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----\n", read_settings_file(path) or b""
    )
    if len(blocks) != len(Identity._fields):
        raise SandboxError(f"{quoted(path)} is damaged. Remove it, and pathguard makes a new one.")
    return Identity(*blocks)


def certificate_for(authority: Identity, hosts: list[str], *, is_kept: bool) -> Identity:
    path, now = f"{state_folder()}/certificates/{state.digest(hosts)}", time.time()
    match state.load(path, _FORMAT):
        case (authority.certificate, float(made), bytes(key), bytes(certificate)) if (
            0 <= now - made < _KEPT_SECONDS
        ):
            return Identity(key, certificate)
    from pathguard.sandbox.secrets.certificates import new_certificate

    new = new_certificate(authority, hosts)
    if is_kept:
        with suppress(OSError):  # the next command makes another
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            state.store(path, _FORMAT, (authority.certificate, now, *new))
    return new
