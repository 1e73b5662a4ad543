"""GitHub's REST API for one repository: pages, rate limits, and posts that happen once."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from graphsafe.bot.job import Job, field_of
from graphsafe.model import GraphsafeError
from graphsafe.version import __version__

if TYPE_CHECKING:
    import httpx

ATTEMPTS = 4  # of a request that gets a 5xx or no answer
POSTS = 3
RATE_LIMIT_WAITS = 5
LONGEST_WAIT = 900  # seconds
MAX_PAGES = 1000
MAX_REDIRECTS = 5


class ApiError(GraphsafeError):
    """GitHub did not do what was asked."""


class Forbidden(ApiError):
    """The token may not do this."""


class Invalid(ApiError):
    """A 422: the request was understood and refused whole."""


class Throttled(ApiError):
    """A rate limit that outlasted the waits."""


class Unanswered(ApiError):
    """A 5xx or a broken connection. The request may have taken effect."""


class GitHub:
    def __init__(
        self, job: Job, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        try:
            import httpx
        except ImportError:
            raise GraphsafeError(
                "this mode needs httpx: install graphsafe with its extra 'bot', "
                "as in pip install 'PATH/TO/graphsafe[bot]'"
            ) from None
        if not job.token:
            raise GraphsafeError("GITHUB_TOKEN is not set, and this mode needs it")
        if not re.fullmatch(r"[!-~]+", job.token):
            raise GraphsafeError("GITHUB_TOKEN holds a space or a character that no token has")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", job.repository):
            raise GraphsafeError("GITHUB_REPOSITORY must be set, in the form OWNER/NAME")
        try:
            self._root = httpx.URL(f"{job.api_url.rstrip('/')}/repos/{job.repository}/")
        except httpx.InvalidURL:
            self._root = httpx.URL()
        if self._root.scheme not in ("http", "https") or not self._root.host:
            raise GraphsafeError("GITHUB_API_URL is not an http or https URL")
        self._say, self._sleep = say, sleep
        self._client = httpx.Client(
            timeout=60,
            headers={
                "Accept": "application/vnd.github+json",
                "Authorization": f"Bearer {job.token}",
                "User-Agent": f"graphsafe/{__version__}",
                "X-GitHub-Api-Version": "2022-11-28",
            },
        )

    def get(self, path: str) -> Any:
        return _content(self._repeated("GET", self._root.join(path)))

    def update(self, path: str, **fields: object) -> None:
        self._repeated("PATCH", self._root.join(path), fields)

    def listed(self, path: str, **filters: str) -> list[Any]:
        first = url = self._root.join(path).copy_merge_params({**filters, "per_page": 100})
        items: list[Any] = []
        for _ in range(MAX_PAGES):
            response = self._repeated("GET", url)
            if not isinstance(page := _content(response), list):
                raise ApiError(f"GitHub's answer to GET {url.path} is not a list")
            items += page
            if "next" not in response.links:
                return items
            url = response.url.join(response.links["next"]["url"])
            if not self._is_ours(url):  # behind a proxy, links may name another host
                url = first.copy_merge_params(url.params)
        raise ApiError(f"GET {first.path} has more than {MAX_PAGES} pages")

    def create(
        self, path: str, fields: dict[str, Any], stored: Callable[[], Any], insists: bool = True
    ) -> Any:
        """Post once. After an unclear answer, `stored` finds what the post made, if anything.

        A caller that has a smaller post to fall back on need not insist.
        """
        attempt, waits = 0, RATE_LIMIT_WAITS if insists else 1
        while True:
            try:
                return _content(self._send("POST", self._root.join(path), fields, waits))
            except Unanswered as error:
                attempt += 1
                self._wait(2**attempt, str(error))  # a slow post may still be on its way in
                if found := stored():
                    return found
                if attempt == POSTS or not insists:
                    raise

    def _repeated(self, method: str, url: httpx.URL, fields: object = None) -> httpx.Response:
        for attempt in range(1, ATTEMPTS):
            try:
                return self._send(method, url, fields)
            except Unanswered as error:
                self._wait(2 ** (attempt - 1), str(error))
        return self._send(method, url, fields)

    def _wait(self, seconds: float, why: str) -> None:
        if seconds > LONGEST_WAIT:
            raise ApiError(f"{why}; it asks for a wait of {seconds:.0f} s, so run again later")
        self._say(f"{why}; waiting {seconds:.0f} s")
        self._sleep(seconds)

    def _send(
        self, method: str, url: httpx.URL, fields: object, most_waits: int = RATE_LIMIT_WAITS
    ) -> httpx.Response:
        waits = 0
        while not (response := self._follow(method, url, fields)).is_success:
            status = response.status_code
            problem = f"GitHub answered {status} to {method} {url.path}{_detail(response)}"
            delay = _delay(response, waits)
            if delay is not None:
                if waits == most_waits:
                    raise Throttled(f"{problem}; gave up after {waits} waits")
                self._wait(delay, problem)
                waits += 1
            if status >= 500:
                raise Unanswered(problem)
            if delay is None:
                # GitHub may answer 404 where a token has no right to write.
                is_forbidden = status == 403 or (status == 404 and method != "GET")
                kind = Forbidden if is_forbidden else Invalid if status == 422 else ApiError
                raise kind(problem)
        return response

    def _follow(self, method: str, url: httpx.URL, fields: object) -> httpx.Response:
        """A repository that was renamed redirects. The token never leaves the API's origin."""
        import httpx

        for _ in range(MAX_REDIRECTS):
            try:
                response = self._client.request(method, url, json=fields)
            except httpx.RequestError as error:
                raise Unanswered(
                    f"{url.host} did not answer {method} {url.path}: {error}"
                ) from None
            if not response.has_redirect_location:
                return response
            url = url.join(response.headers["location"])
            if not self._is_ours(url):
                raise ApiError(
                    f"GitHub redirected to {url.netloc.decode()}, which is not the origin of "
                    "GITHUB_API_URL, so the request was not sent there"
                )
        raise ApiError(f"GitHub redirected {method} {url.path} too many times")

    def _is_ours(self, url: httpx.URL) -> bool:
        root = self._root
        return (url.scheme, url.host, url.port) == (root.scheme, root.host, root.port)


def _content(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _detail(response: httpx.Response) -> str:
    content = _content(response)
    errors = field_of(content, "errors")
    parts = [
        field_of(part, "message") or part
        for part in [field_of(content, "message"), *(errors if isinstance(errors, list) else ())]
    ]
    return "".join(f": {' '.join(part.split())}" for part in parts if isinstance(part, str))


def _delay(response: httpx.Response, waits: int) -> float | None:
    """The seconds that GitHub wants before the next try, or None if it sets no limit."""
    headers, status = response.headers, response.status_code
    if status not in (403, 429) and status < 500:
        return None
    if (after := headers.get("retry-after", "").strip()).replace(".", "", 1).isdecimal():
        return float(after)
    try:
        if after:
            return max(parsedate_to_datetime(after).timestamp() - time.time(), 0) + 1
        if headers.get("x-ratelimit-remaining") == "0":
            return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    except (KeyError, ValueError):
        pass
    is_limited = status == 429 or (status == 403 and "rate limit" in response.text.lower())
    return 60.0 * 2**waits if is_limited else None
