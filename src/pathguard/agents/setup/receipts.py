"""What a removal cannot tell from a settings file: whether an empty part of it was there before.

A receipt holds no settings, only the empty parts. Without one, whatever a removal empties is taken out.
"""

import hashlib
import json
import os

from pathguard.agents.setup import disk
from pathguard.base.locations import state_folder

Receipt = dict[str, str]


def stored_for(settings: disk.File) -> disk.File:
    name = hashlib.sha256(os.fsencode(settings.target)).hexdigest()[:32]
    return disk.read(os.path.join(state_folder(), "setup", f"{name}.json"), None)


def decode(data: bytes | None) -> Receipt:
    try:
        return {key: value for key, value in json.loads(data or b"{}").items() if isinstance(value, str)}
    except (ValueError, AttributeError):
        return {}


def encode(receipt: Receipt) -> bytes | None:
    return json.dumps(receipt, sort_keys=True).encode() if receipt else None
