"""A certificate authority for tests, made by the openssl program and so independent of pathguard's own."""

import ssl
import subprocess
from pathlib import Path

_NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"


class Authority:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(exist_ok=True)
        self.file = self._folder / "ca.crt"
        self._openssl("-keyout ca.key -out ca.crt -subj /CN=tests -addext keyUsage=keyCertSign")

    def _openssl(self, arguments):
        subprocess.run(f"{_NEW} {arguments}".split(), cwd=self._folder, check=True, capture_output=True)

    def issue(self, *hosts):
        """A file with the certificate and its key."""
        names = ",".join(f"{'IP' if host[-1].isdigit() else 'DNS'}:{host}" for host in hosts)
        extensions = f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
        self._openssl(f"-CA ca.crt -CAkey ca.key -keyout key -out cert -subj /CN=server {extensions}")
        file = self._folder / f"{hosts[0]}.pem"
        file.write_bytes((self._folder / "cert").read_bytes() + (self._folder / "key").read_bytes())
        return file

    def context_for(self, *hosts):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*hosts))
        return context
