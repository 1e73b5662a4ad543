"""A loopback server that enforces GitHub's documented rules, on top of a real bare repository."""

import json
import re
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "acme/shop"
TOKEN = "ghs_0123456789abcdefghij"
BODY_LIMIT = 65_536


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Fault:
    """Answer the next `times` matching requests so. With `stores`, they take effect first."""

    method: str
    ending: str
    status: int | None  # None drops the connection
    headers: dict = field(default_factory=dict)
    message: str = "Trouble"
    times: int = 1
    stores: bool = False


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    at: float


class StandIn:
    def __init__(self, bare=None, prefix=""):
        self.bare, self.prefix = bare, prefix
        self.pulls, self.reviews, self.comments = [], [], []
        self.requests, self.faults = [], []
        self.read_only = False
        self.largest_page = 100
        self.link_origin = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def _git(self, *arguments):
        command = ["git", "--literal-pathspecs", f"--git-dir={self.bare}", *arguments]
        return subprocess.run(command, capture_output=True).stdout.decode(errors="replace")

    def _tip(self, branch):
        return self._git("rev-parse", "-q", "--verify", f"refs/heads/{branch}").strip()

    def open_pull(self, head, base="main", home=REPOSITORY, title="", body=""):
        self.pulls.append({
            "number": len(self.pulls) + 1, "state": "open", "title": title, "body": body,
            "head": {"ref": head, "repo": {"full_name": home}}, "base": {"ref": base},
        })  # fmt: skip
        return self._current(self.pulls[-1])

    def _current(self, pull):
        for side in ("head", "base") if pull["state"] == "open" else ():
            pull[side]["sha"] = self._tip(pull[side]["ref"])
        return pull

    def _files(self, pull):
        compared = f"{pull['base']['sha']}...{pull['head']['sha']}"
        files = []
        for name in self._git("diff", "--name-only", "-z", compared).split("\0")[:-1]:
            _, mark, rest = self._git("diff", "-U3", compared, "--", name).partition("\n@@")
            files.append({"filename": name, **({"patch": "@@" + rest} if mark else {})})
        return files

    def answer(self, method, target, headers, sent):
        """Return the status, the headers and the content."""
        url = urlsplit(target)
        self.requests.append(Request(method, url.path, headers, time.monotonic()))
        matching = (f for f in self.faults if f.method == method and url.path.endswith(f.ending))
        if fault := next((fault for fault in matching if fault.times), None):
            fault.times -= 1
            if fault.stores:
                self._route(method, url, headers, sent)
            return fault.status, fault.headers, {"message": fault.message}
        try:
            status, content = self._route(method, url, headers, sent)
        except Refusal as refusal:
            return refusal.status, {}, {"message": refusal.message}
        return (status, *(self._page(url, content) if isinstance(content, list) else ({}, content)))

    def _page(self, url, items):
        query = dict(parse_qsl(url.query))
        size, page = (
            min(int(query.get("per_page", 30)), self.largest_page),
            int(query.get("page", 1)),
        )
        following = (
            f"{self.link_origin or self.origin}{url.path}?{urlencode({**query, 'page': page + 1})}"
        )
        links = {"Link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        return links, items[(page - 1) * size : page * size]

    def _route(self, method, url, headers, sent):
        if headers.get("authorization") not in (f"Bearer {TOKEN}", f"token {TOKEN}"):
            raise Refusal(401, "Bad credentials")
        if "user-agent" not in headers:
            raise Refusal(403, "Please make sure your request has a User-Agent header")
        found = re.fullmatch(rf"{self.prefix}/repos/{REPOSITORY}/pulls(?:/(\d+)(/\w+)?)?", url.path)
        if not found or int(found[1] or 0) > len(self.pulls):
            raise Refusal(404, "Not Found")
        if method != "GET" and self.read_only:
            raise Refusal(403, "Resource not accessible by integration")
        pull = self._current(self.pulls[int(found[1]) - 1]) if found[1] else None
        match method, pull and (found[2] or "one"):
            case "GET", None:
                query = dict(parse_qsl(url.query))
                wanted = query.get("state", "open")
                return 200, [self._current(p) for p in self.pulls if wanted in (p["state"], "all")]
            case "POST", None:
                return 201, self._create_pull(sent)
            case "GET", "one":
                return 200, pull
            case "PATCH", "one":
                _check_fields(sent, {"title", "body", "state"})
                pull.update(sent)
                return 200, pull
            case "GET", "/files":
                return 200, self._files(pull)
            case "GET", "/reviews":
                return 200, self.reviews
            case "GET", "/comments":
                return 200, [self._as_seen(comment, pull) for comment in self.comments]
            case "POST", "/reviews":
                return 200, self._create_review(pull, sent)
        raise Refusal(404, "Not Found")

    def _create_pull(self, sent):
        _check_fields(sent, {"title", "body", "head", "base"})
        if not sent.get("title") or not self._tip(sent["head"]) or not self._tip(sent["base"]):
            raise Refusal(422, "Validation Failed")
        head = {"ref": sent["head"], "repo": {"full_name": REPOSITORY}}
        if any(p["state"] == "open" and head.items() <= p["head"].items() for p in self.pulls):
            raise Refusal(422, f"A pull request already exists for {sent['head']}")
        return self.open_pull(**sent)

    def _create_review(self, pull, sent):
        _check_fields(sent, {"commit_id", "event", "body", "comments"})
        if sent.get("event") != "COMMENT" or not sent.get("body"):
            raise Refusal(422, "A review that is a COMMENT needs a body")
        if sent.get("commit_id") != pull["head"]["sha"]:
            raise Refusal(422, "commit_id is not the head of the pull request")
        patches = {file["filename"]: file.get("patch", "") for file in self._files(pull)}
        for comment in sent.get("comments", ()):
            _check_fields(comment, {"path", "body", "line", "side", "start_line", "start_side"})
            first, last = comment.get("start_line", comment["line"]), comment["line"]
            if "start_line" in comment and (first >= last or comment.get("start_side") != "RIGHT"):
                raise Refusal(422, "start_line must precede the end line, and needs start_side")
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", patches.get(comment["path"], ""))
            if not any(int(at) <= first and last < int(at) + int(size or 1) for at, size in hunks):
                raise Refusal(422, "The lines must be part of the same hunk of the diff")
        self.reviews.append({"id": len(self.reviews) + 1, **sent})
        self.comments += [
            {**comment, "original_commit_id": sent["commit_id"]}
            for comment in sent.get("comments", ())
        ]
        return self.reviews[-1]

    def _as_seen(self, comment, pull):
        """A comment is outdated, and has no line, once its lines have changed."""
        then, now = (
            self._git("show", f"{commit}:{comment['path']}")
            for commit in (comment["original_commit_id"], pull["head"]["sha"])
        )
        lines = then.split("\n")[comment.get("start_line", comment["line"]) - 1 : comment["line"]]
        return comment if "\n".join(lines) + "\n" in now else {**comment, "line": None}


def _check_fields(sent, known):
    if unknown := sent.keys() - known:
        raise Refusal(422, f"Unknown fields: {sorted(unknown)}")
    if len(sent.get("body", "")) > BODY_LIMIT:
        raise Refusal(422, f"Body is too long (maximum is {BODY_LIMIT} characters)")


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, extra, content = self.server.stand_in.answer(self.command, self.path, headers, sent)
        if status is None:
            return
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **extra}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass
