"""The API client against the stand-in, with its waits recorded and not slept."""

import time
from email.utils import formatdate

import pytest

from github_stand_in import REPOSITORY, TOKEN, Fault, StandIn
from graphsafe.bot.github import ApiError, Forbidden, GitHub
from graphsafe.bot.job import Job
from graphsafe.model import GraphsafeError

COMMENT = {"commit_id": "", "event": "COMMENT", "body": "Hello"}


@pytest.fixture
def github(tmp_path, monkeypatch):
    with StandIn(tmp_path) as github:
        github.open_pull("feature")
        github.waits = []
        monkeypatch.delenv("GITHUB_EVENT_PATH", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GITHUB_API_URL", github.url + "/")
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN + "\n")
        monkeypatch.setenv("GITHUB_REPOSITORY", REPOSITORY)
        yield github


def client(github):
    return GitHub(Job.from_environment(None), lambda _: None, github.waits.append)


def post(github):
    api = client(github)
    return api.create("pulls/1/reviews", COMMENT, lambda: api.listed("pulls/1/reviews"))


def test_pages_are_followed_on_the_configured_origin_only(github):
    github.reviews += [{"id": number} for number in range(250)]
    assert client(github).listed("pulls/1/reviews") == github.reviews
    with StandIn() as other:
        github.link_origin = other.origin
        assert client(github).listed("pulls/1/reviews") == github.reviews
    assert len(github.requests) == 6 and not other.requests


def test_redirects_are_followed_on_the_configured_origin_only(github):
    path = f"/repos/{REPOSITORY}/pulls/1"
    github.faults.append(Fault("GET", "/pulls/7", 301, {"Location": path}))
    assert client(github).get("pulls/7")["number"] == 1
    with StandIn() as other:
        github.faults.append(Fault("POST", "/reviews", 307, {"Location": other.origin + path}))
        with pytest.raises(ApiError, match="not the origin"):
            post(github)
    assert not other.requests


@pytest.mark.parametrize(
    "status, headers, message, waits",
    [
        (403, {"Retry-After": 7}, "", [7, 7]),
        (429, {"Retry-After": 0}, "", [0, 0]),
        (403, {}, "You have exceeded a secondary rate limit", [60, 120]),
        (429, {"Retry-After": "soon"}, "", [60, 120]),
        (503, {"Retry-After": 9}, "", [9, 2, 9, 4]),
        (500, {}, "", [2, 4]),
        (None, {}, "", [2, 4]),
    ],
)
def test_a_post_that_was_not_stored_is_sent_again_after_a_wait(
    github, status, headers, message, waits
):
    github.faults.append(Fault("POST", "/reviews", status, headers, message, times=2))
    post(github)
    assert github.waits == waits and len(github.reviews) == 1


def test_a_limit_that_names_a_time_is_waited_out(github):
    then = int(time.time()) + 600
    github.faults += [
        Fault("GET", "/1", 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": then}),
        Fault("GET", "/1", 429, {"Retry-After": formatdate(then, usegmt=True)}),
    ]
    client(github).get("pulls/1")
    assert len(github.waits) == 2 and min(github.waits) >= then - time.time()


@pytest.mark.parametrize("status", [502, None])
@pytest.mark.parametrize("failures_before", [0, 2])
def test_a_post_that_was_stored_is_not_sent_again(github, status, failures_before):
    github.faults += [
        Fault("POST", "/reviews", 500, times=failures_before),
        Fault("POST", "/reviews", status, stores=True),
        Fault("GET", "/reviews", 500),
    ]
    post(github)
    assert len(github.reviews) == 1 and len(github.writes) == failures_before + 1


@pytest.mark.parametrize(
    "status, headers, words",
    [(500, {}, "500"), (429, {"Retry-After": 1}, "gave up"), (403, {"Retry-After": 3000}, "later")],
)
def test_it_gives_up(github, status, headers, words):
    github.faults.append(Fault("POST", "/reviews", status, headers, times=99))
    with pytest.raises(ApiError, match=words) as raised:
        post(github)
    assert not isinstance(raised.value, Forbidden) and len(github.writes) < 10


@pytest.mark.parametrize(
    "name, value",
    [("GITHUB_TOKEN", "two\nlines"), ("GITHUB_REPOSITORY", "shop"), ("GITHUB_API_URL", "/api")],
)
def test_a_bad_variable_is_named_and_not_shown(github, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(GraphsafeError, match=name) as raised:
        client(github)
    assert value not in str(raised.value)
