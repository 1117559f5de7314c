"""The authorities that the user trusts. The proxy checks servers by them, and commands keep them."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from pathguard.base.linux import memfd_create
from pathguard.base.settings_files import read_or_empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_BUNDLE, _ADDITIONS = "ca-bundle.pem", "ca-additions.pem"
_NAMING_A_BUNDLE = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
    "DENO_CERT", "AWS_CA_BUNDLE", "npm_config_cafile", "CODEX_CA_CERTIFICATE", "CONDA_SSL_VERIFY",
    "CARGO_HTTP_CAINFO", "HTTPLIB2_CA_CERTS",
)  # fmt: skip


class Roots(NamedTuple):
    """In PEM."""

    system: bytes
    users: bytes

    @classmethod
    def read(cls, files: Iterable[str]) -> "Roots":
        system = next(filter(os.path.isfile, _SYSTEM_BUNDLES), "")
        own = _certificates_in(path for path in files if path != os.path.realpath(system))
        return cls(
            b"".join(known := _certificates_in([system])), b"".join(each for each in own if each not in known)
        )

    def files(self, authority: bytes) -> dict[str, bytes]:
        return {_BUNDLE: authority + self.users + self.system, _ADDITIONS: authority + self.users}

    @staticmethod
    def variables(folder: str) -> dict[str, str]:
        """Node has roots of its own, and would parse a whole bundle at each start."""
        return dict.fromkeys(_NAMING_A_BUNDLE, f"{folder}/{_BUNDLE}") | {
            "NODE_EXTRA_CA_CERTS": f"{folder}/{_ADDITIONS}"
        }

    def verifying_context(self) -> "SSLContext":
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as curl does
        context.set_alpn_protocols(["http/1.1"])
        with open(memfd_create("roots"), "wb", buffering=0) as file:  # only a file is read without the GIL
            if file.write(b"".join(self)):
                context.load_verify_locations(f"/proc/self/fd/{file.fileno()}")
        return context


def _certificates_in(files: Iterable[str]) -> dict[bytes, None]:
    """Only those, since such a file may hold a private key too."""
    pattern = rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----"
    blocks = (block for path in files for block in re.findall(pattern, read_or_empty(path)))
    return dict.fromkeys(block.replace(b"\r\n", b"\n") + b"\n" for block in blocks)
