"""A developer's tools on PATH, and a registry on the loopback that serves tiny packages."""

import base64
import hashlib
import io
import json
import os
import re
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.manual import TOP

TOOLS = [TOP / "peers/tools/node_modules/.bin", TOP / "peers/tools/.venv/bin"]
MACHINES_OWN = re.compile(
    r"(BUNDLE|CARGO|COREPACK|GEM|MAVEN|MISE|NPM|PIP|PLAYWRIGHT|PNPM|POETRY|PRE_COMMIT|UV|VITE|YARN)_.*"
    r"|GO[A-Z0-9]+|.*_PROXY|CI",
    re.IGNORECASE,
)


@pytest.fixture
def dev(either, monkeypatch):
    """The bench, with the pinned tools on PATH and none of this machine's variables for them."""
    if not all(folder.is_dir() for folder in TOOLS):
        pytest.skip("needs `make peer-tools`")
    # The pinned tools come before any of the system's, and the system's Python before their virtualenv's.
    monkeypatch.setenv("PATH", f"{TOOLS[0]}:{os.environ['PATH']}:{TOOLS[1]}")
    for name in filter(MACHINES_OWN.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    return either


@pytest.fixture
def write():
    def write(path, text, mode=0o644):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    return write


class Files(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.server.credentials.append(self.headers["Authorization"])
        super().end_headers()

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    """Each package that it publishes is at version 1.0.0, and holds the word MARK."""

    daemon_threads = False

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Files, directory=folder))
        self.folder = folder
        self.port = self.server_address[1]
        self.authority = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.authority}"
        self.credentials = []  # one for each request: its Authorization header, or None
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def put(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def put_zip(self, name, files):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        self.put(name, buffer.getvalue())

    def put_tar(self, name, files):
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        self.put(name, buffer.getvalue())
        return buffer.getvalue()

    def wheels(self, *names):
        """In the index at /simple."""
        for name in names:
            info = f"{name}-1.0.0.dist-info"
            files = {
                f"{name}.py": "print('MARK')\n",
                f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
                f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            }
            files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
            self.put_zip(f"simple/{name}/{name}-1.0.0-py3-none-any.whl", files)

    def node_packages(self, *names):
        for name in names:
            manifest = {"name": name, "version": "1.0.0"}
            code = f"console.log('MARK') // {name}\n"
            data = self.put_tar(
                f"{name}.tgz", {"package/package.json": json.dumps(manifest), "package/index.js": code}
            )
            manifest["dist"] = {
                "tarball": f"{self.url}/{name}.tgz",
                "shasum": hashlib.sha1(data).hexdigest(),
                "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
            }
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
            self.put(name, json.dumps(listing))


@pytest.fixture
def registry(tmp_path):
    server = Registry(tmp_path / "registry")
    server.wheels("tiny", "other")
    server.node_packages("tiny", "other", "third")
    yield server
    server.stop()


@pytest.fixture
def node_project(dev, registry, write):
    """Its own settings name the registry, and stop npm, pnpm and Yarn from calling anyone else."""
    write(dev.root / "package.json", '{"name": "app", "version": "1.0.0", "private": true}')
    quiet = "update-notifier=false\naudit=false\nfund=false\nfetch-retries=0\n"
    write(dev.root / ".npmrc", f"registry={registry.url}/\n{quiet}")
    write(dev.root / ".yarnrc", f'registry "{registry.url}/"\ndisable-self-update-check true\n')


@pytest.fixture
def uv_project(dev, registry, write):
    write(
        dev.root / "pyproject.toml",
        f"""
        [project]
        name = "app"
        version = "1"
        requires-python = ">=3.9"
        [tool.uv]
        python-downloads = "never"
        index = [{{url = "{registry.url}/simple", default = true}}]
        """,
    )
