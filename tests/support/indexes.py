"""Package indexes in folders and on loopback, whose packages say where they came from."""

import base64
import hashlib
import os
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tiercel.config.load import load
from tiercel.environments.pool import Environments

TOOLS = ("pytest", "pytest-xdist", "coverage")


class Index:
    """Holds empty stand-ins for the test tools, so that an environment needs no other index."""

    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()
        for name in TOOLS:
            self.add(name, "9")

    def add(self, name, version, requires=(), code="", plugin=False):
        module, page = name.replace("-", "_"), self.folder / name
        page.mkdir(parents=True, exist_ok=True)
        needs = "".join(f"Requires-Dist: {one}\n" for one in requires)
        with zipfile.ZipFile(page / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{module}-{version}.dist-info"
            wheel.writestr(f"{module}.py", f"# {self.folder.name} {version}\n{code}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/entry_points.txt", f"[pytest11]\n{module} = {module}\n" if plugin else "")
            wheel.writestr(f"{info}/RECORD", "")
        hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in page.glob("*.whl")}
        links = (f'<a href="{name}#sha256={digest}">{name}</a>' for name, digest in hashes.items())
        (page / "index.html").write_text("".join(links))
        return self

    def wheel(self, name, version):
        return self.folder / name / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"

    def hash(self, name, version):
        return f"sha256:{hashlib.sha256(self.wheel(name, version).read_bytes()).hexdigest()}"

    @contextmanager
    def served(self, login=None):
        """Gives its host and port, and the list of the paths that were asked for."""
        asked = []

        class Handler(SimpleHTTPRequestHandler):
            def send_head(self):
                asked.append(self.path)
                if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
                    return self.send_error(401)
                return super().send_head()

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=self.folder)) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"127.0.0.1:{server.server_port}", asked
            finally:
                server.shutdown()


class Machine:
    """A user whose uv takes the folder `public` for the public index, where six is at 99. `company` has six 1."""

    def __init__(self, workspace, monkeypatch):
        self.workspace, self.home, self.setenv = workspace, workspace.root.parent, monkeypatch.setenv
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "PDM_", "POETRY_"))]:
            monkeypatch.delenv(name)
        for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "UV_CACHE_DIR"):
            self.setenv(name, str(self.home / name.lower()))
        self.public = Index(self.home / "public").add("six", "99")
        self.company = Index(self.home / "company").add("six", "1")
        self.other = Index(self.home / "other").add("six", "2")
        self.write({"~/uv/uv.toml": '[[index]]\nurl = "PUBLIC"\ndefault = true'})

    def filled(self, text):
        for name in ("public", "company", "other"):
            text = text.replace(name.upper(), getattr(self, name).url)
        return text

    def write(self, files):
        """`$NAME` is a variable, `~/` the folder of the user's settings and `/` that of the system's."""
        for name, text in files.items():
            if name.startswith("$"):
                self.setenv(name[1:], self.filled(text))
            else:
                folder = {"~": "../xdg_config_home/", "/": "../xdg_config_dirs/"}.get(name[0], "")
                self.workspace.write(folder + name.lstrip("~/"), self.filled(text))

    def provide(self):
        """Where each package in the first project's environment came from.

        `built` is why it was made, and `notes` is what a run would say about it.
        """
        loaded, said = load(self.workspace.root), []
        environments = Environments(loaded, "safe", said.append)
        try:
            self.environment = environments.provide(next(iter(loaded.projects.values())))
        finally:
            environments.release()
        self.built, self.notes = "".join(said), " ".join(self.environment.notes)
        modules = self.environment.prefix.glob("lib/*/site-packages/[!_]*.py")
        return {path.stem: path.read_text().splitlines()[0].removeprefix("# ") for path in modules}

    def stored(self):
        """All that is in Tiercel's own folder."""
        paths = self.workspace.root.glob(".tiercel/**/*")
        return b"".join(path.read_bytes() for path in paths if path.is_file() and not path.is_symlink())
