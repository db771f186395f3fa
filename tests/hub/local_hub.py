"""A small Hugging Face Hub on 127.0.0.1: enough for the real client to publish and download."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER = "ada"
WRITE_TOKEN = "local-write-token"
READ_TOKEN = "local-read-token"


@dataclass
class Repo:
    private: bool = False
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)

    @property
    def files(self):
        return self.commits.get(self.refs.get("main"), {})

    def commit(self, files):
        """Adds `files` on top of main, and returns the new commit's id."""
        files = self.files | files
        content = [(name, _oid(name, data)) for name, data in files.items()]
        commit = hashlib.sha1(repr((len(self.commits), content)).encode()).hexdigest()
        self.commits[commit] = files
        self.refs["main"] = commit
        return commit


class LocalHub(ThreadingHTTPServer):
    """Serves `repos` while used as a context manager.

    `requests` lists "METHOD /path". A request that matches the regular expression `cut` loses
    its connection: half-way through the file for a download or upload, at once otherwise.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.large_files = {}
        self.requests = []
        self.cut = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def add(self, repo_id, files, private=False):
        """Commits `files` with no client involved, and returns the commit's id."""
        return self.repos.setdefault(repo_id, Repo(private)).commit(files)


class Refusal(Exception):
    def __init__(self, status, message, code="", **details):
        self.status = status
        self.headers = {"X-Error-Message": message, "X-Error-Code": code}
        self.content = {"error": message, **details}


class Handler(BaseHTTPRequestHandler):
    def route(self):
        request = f"{self.command} {urlsplit(self.path).path}"
        self.server.requests.append(request)
        self.cut = bool(self.server.cut and re.search(self.server.cut, request))
        self.extra_headers = {}
        size = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(size // 2 if self.cut else size)
        if self.cut and self.command != "GET":
            return
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        repo = "([^/]+/[^/]+)"
        routes = {
            "GET /api/whoami-v2": self.whoami,
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": self.validate_card,
            f"POST /api/models/{repo}/preupload/main": self.preupload,
            f"POST /{repo}.git/info/lfs/objects/batch": self.lfs_batch,
            "PUT /lfs/([0-9a-f]+)": self.lfs_upload,
            f"POST /api/models/{repo}/commit/main": self.commit,
            f"GET /api/models/{repo}(?:/revision/([^/]+))?": self.info,
            f"(?:GET|HEAD) /{repo}/resolve/([^/]+)/(.+)": self.resolve,
        }
        try:
            if self.token not in ("", READ_TOKEN, WRITE_TOKEN):
                raise Refusal(401, "Invalid credentials in Authorization header")
            for pattern, answer in routes.items():
                if match := re.fullmatch(pattern, request):
                    self.reply(200, answer(*(unquote(part) for part in match.groups("main"))))
                    return
            raise Refusal(404, f"The local Hub has no route for {request}")
        except Refusal as refusal:
            self.extra_headers |= refusal.headers
            self.reply(refusal.status, refusal.content)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def reply(self, status, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (self.extra_headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if self.cut else data)

    def log_message(self, *arguments):
        pass

    def readable(self, repo_id):
        repo = self.server.repos.get(repo_id)
        if repo is None or (repo.private and not self.token):
            raise Refusal(404 if self.token else 401, "Repository not found", "RepoNotFound")
        return repo

    def check_writer(self, repo_id):
        if not self.token:
            raise Refusal(401, "Invalid username or password.")
        if self.token != WRITE_TOKEN or not repo_id.startswith(f"{USER}/"):
            raise Refusal(403, "You don't have the rights to write here")

    def commit_of(self, repo_id, revision):
        repo = self.readable(repo_id)
        if (commit := repo.refs.get(revision, revision)) not in repo.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return commit

    def whoami(self):
        return {"name": USER}

    def create(self):
        asked = json.loads(self.body)
        repo_id = f"{asked['organization'] or USER}/{asked['name']}"
        self.check_writer(repo_id)
        url = f"{self.server.url}/{repo_id}"
        if repo_id in self.server.repos:
            raise Refusal(409, "You already created this model repo", url=url)
        self.server.add(repo_id, {".gitattributes": b""}, asked.get("visibility") == "private")
        return {"url": url}

    def validate_card(self):
        return {"errors": [], "warnings": []}

    def preupload(self, repo_id):
        self.check_writer(repo_id)
        present = self.readable(repo_id).files
        return {
            "files": [
                {
                    "path": name,
                    "uploadMode": "lfs" if _is_large(name) else "regular",
                    "shouldIgnore": False,
                    "oid": _oid(name, present[name]) if name in present else None,
                }
                for name in (file["path"] for file in json.loads(self.body)["files"])
            ]
        }

    def lfs_batch(self, repo_id):
        self.check_writer(repo_id)
        objects = json.loads(self.body)["objects"]
        for entry in objects:
            if entry["oid"] not in self.server.large_files:
                entry["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{entry['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def lfs_upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "The content does not match its hash")
        self.server.large_files[oid] = self.body
        return {}

    def commit(self, repo_id):
        self.check_writer(repo_id)
        files = {}
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.large_files[value["oid"]]
        commit = self.readable(repo_id).commit(files)
        return {"commitOid": commit, "commitUrl": f"{self.server.url}/{repo_id}/commit/{commit}"}

    def info(self, repo_id, revision):
        commit = self.commit_of(repo_id, revision)
        return {"id": repo_id, "sha": commit, "private": self.readable(repo_id).private}

    def resolve(self, repo_id, revision, name):
        commit = self.extra_headers["X-Repo-Commit"] = self.commit_of(repo_id, revision)
        if (data := self.readable(repo_id).commits[commit].get(name)) is None:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        self.extra_headers["ETag"] = f'"{_oid(name, data)}"'
        return data


def _is_large(name):
    return name.endswith(".safetensors")


def _oid(name, data):
    if _is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
