"""A mock of the Hugging Face Hub on loopback."""

import base64
import hashlib
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, get_session

TOKEN = "made-up-for-this-test"
EMPTY_COMMIT = "0" * 40
REPO_PATTERN = "([^/]+/[^/]+)"


class HubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {EMPTY_COMMIT: {}}  # commit id: {path: content}
        self.branches = defaultdict(lambda: {"main": EMPTY_COMMIT})  # repo id: {branch: commit id}
        self.requests = []  # (method, path, Authorization header)
        self.created = None

    def add_commit(self, repo_id, files, branch="main"):
        commit = f"{len(self.commits):040x}"
        self.commits[commit] = self.get_files(repo_id, branch) | files
        self.branches[repo_id][branch] = commit
        return commit

    def get_files(self, repo_id, branch="main"):
        return self.commits[self.branches[repo_id][branch]]


class HubHandler(BaseHTTPRequestHandler):
    def route_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path, self.headers["Authorization"]))
        if self.command == "POST" and "validate" not in path and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_content({"error": "Invalid credentials"}, 401)
        for pattern, handler in {
            "/api/repos/create": self.create_repo,
            "/api/validate-yaml": lambda: self.send_content({}),
            f"/api/models/{REPO_PATTERN}/branch/(.+)": self.create_branch,
            "/api/models/.+/preupload/.+": self.send_upload_modes,
            f"/api/models/{REPO_PATTERN}/commit/(.+)": self.create_commit,
            f"/api/models/{REPO_PATTERN}/(revision|tree)/([^/]+)": self.send_listing,
            f"/api/models/{REPO_PATTERN}": lambda repo_id: self.send_listing(repo_id, "revision", "main"),
            f"/{REPO_PATTERN}/resolve/([^/]+)/(.+)": self.send_file,
        }.items():
            if match := re.fullmatch(pattern, path):
                return handler(*match.groups())
        return self.send_content({}, 404, {"X-Error-Code": "RepoNotFound"})

    do_GET = do_HEAD = do_POST = route_request

    def create_repo(self):
        self.server.created = request = json.loads(self.body)
        self.send_content({"url": f"{self.server.url}/{request['organization']}/{request['name']}"})

    def create_branch(self, repo_id, branch):
        self.server.branches[repo_id].setdefault(branch, self.server.branches[repo_id]["main"])
        self.send_content({})

    def send_upload_modes(self):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        self.send_content({"files": [{"path": path, "uploadMode": "regular", "shouldIgnore": False} for path in paths]})

    def create_commit(self, repo_id, branch):
        added = [line["value"] for line in map(json.loads, self.body.splitlines()) if line["key"] == "file"]
        commit = self.server.add_commit(repo_id, {f["path"]: base64.b64decode(f["content"]) for f in added}, branch)
        self.send_content({"commitUrl": f"{self.server.url}/{repo_id}/commit/{commit}", "commitOid": commit})

    def send_listing(self, repo_id, kind, revision):
        if commit := self.resolve_revision(repo_id, revision):
            files = self.server.commits[commit]
            tree = [{"type": "file", "path": path, "size": len(files[path]), "oid": commit} for path in files]
            info = {"id": repo_id, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
            self.send_content(tree if kind == "tree" else info)

    def send_file(self, repo_id, revision, path):
        if not (commit := self.resolve_revision(repo_id, revision)):
            return
        if (content := self.server.commits[commit].get(path)) is None:
            self.send_content({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            self.send_content(content, 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()})

    def resolve_revision(self, repo_id, revision):
        if (commit := self.server.branches[repo_id].get(revision, revision)) in self.server.commits:
            return commit
        return self.send_content({}, 404, {"X-Error-Code": "RevisionNotFound"})

    def send_content(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(monkeypatch):
    """Point the Hub client of this process, and of its subprocesses, at a new mock."""
    with HubServer() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it caches its endpoint
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        refuse_other_hosts(monkeypatch, server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def refuse_other_hosts(monkeypatch, url):
    """If a new version of the client stores its endpoint elsewhere, fail rather than reach the real Hub."""
    client_class = type(get_session())
    send = client_class.send

    def send_to_mock_only(self, request, **options):
        if not str(request.url).startswith(f"{url}/"):
            pytest.fail(f"A request went to {request.url}")
        return send(self, request, **options)

    monkeypatch.setattr(client_class, "send", send_to_mock_only)
