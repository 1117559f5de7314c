"""A project's folder in pathguard's state, and the small files that are kept there."""

import marshal
import os
from _blake2 import blake2b  # hashlib would load OpenSSL first

from pathguard.base.locations import state_folder


def digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=12).hexdigest()


def project_state(project: str, descriptor: int) -> str:
    """Made if it is missing, and private to the user. `descriptor` is the project's folder.

    It is named for the project's path, so a fresh clone in the same place inherits it. It also follows a
    project that is renamed: `inodes` links each project folder's identity to its state, which links back.
    """
    os.makedirs(state_folder(), mode=0o700, exist_ok=True)
    top = os.path.realpath(state_folder())
    name, identity = _locate(top, project, descriptor)
    if identity:
        link, owner = f"{top}/inodes/{identity}", f"{top}/projects/{name}/owner"
        if (_target(link), _target(owner)) != (name, f"{identity}:{digest(project)}"):
            _point(owner, f"{identity}:{digest(project)}")
            _point(link, name)
    os.makedirs(f"{top}/projects/{name}", mode=0o700, exist_ok=True)
    return f"{top}/projects/{name}"


def existing_state(project: str, descriptor: int) -> str | None:
    """The folder that `project_state` would give, if it is there. Nothing is changed."""
    top = os.path.realpath(state_folder())
    folder = f"{top}/projects/{_locate(top, project, descriptor)[0]}"
    return folder if os.path.isdir(folder) else None


def short_tmp(folder: str) -> str:
    """The commands' temporary folder where it cannot be /tmp. A socket's path there must fit in 108 bytes."""
    projects, name = os.path.split(folder)
    return f"{os.path.dirname(projects)}/tmp/{digest(name)[:10]}"


def was_last_at(folder: str, project: str) -> bool:
    """Whether a state folder belongs to the project that had this path."""
    place = _target(f"{folder}/owner").partition(":")[2]
    return place == digest(project) if place else os.path.basename(folder) == _name_for(project)


def is_current_link(link: str) -> bool:
    """Whether an entry of `inodes` leads to a state folder that links back."""
    inodes, identity = os.path.split(link)
    owner = _target(f"{os.path.dirname(inodes)}/projects/{_target(link)}/owner")
    return owner.partition(":")[0] == identity


def _name_for(project: str) -> str:
    label = "".join(char for char in os.path.basename(project) if char.isascii() and char.isalnum())[:30]
    return f"{label}-{digest(project)}"


def _locate(top: str, project: str, descriptor: int) -> tuple[str, str | None]:
    """The name of the project's state folder, and the project's identity if it has a lasting one."""
    from pathguard.base.linux import identity_of  # late: a hook that refuses nothing needs no ctypes

    name, identity = _name_for(project), identity_of(descriptor, "")
    if not identity.birth_ns:  # without it, a new folder could pass for a removed one that had its inode
        return name, None
    if is_current_link(link := f"{top}/inodes/{identity}"):
        name = _target(link) or name
    elif _target(f"{top}/projects/{name}/owner").partition(":")[2] not in ("", digest(project)):
        name += f"-{identity}"  # the project that was here has taken its state along
    return name, str(identity)


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _point(link: str, target: str) -> None:
    os.makedirs(os.path.dirname(link), mode=0o700, exist_ok=True)
    temporary = f"{link}.{os.urandom(4).hex()}"
    os.symlink(target, temporary)
    os.replace(temporary, link)


def load(path: str, version: int) -> object:
    """A stored value, or None if there is none of this version that can be read."""
    try:
        with open(path, "rb") as file:
            stored_version, value = marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None
    return value if stored_version == version else None


def store(path: str, version: int, value: object) -> None:
    temporary = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(temporary, "wb") as file:
            file.write(marshal.dumps((version, value)))  # type: ignore[arg-type]  # it raises on what it cannot take
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.remove(temporary)
        raise
