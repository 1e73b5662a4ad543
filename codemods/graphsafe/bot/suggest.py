"""`--mode suggest`: one review, with a suggestion for each fix that fits the pull request."""

from typing import Any

from graphsafe.bot import lines
from graphsafe.bot.github import ApiError, Forbidden, GitHub, Invalid, Throttled, Unanswered
from graphsafe.bot.job import field_of
from graphsafe.bot.review import Draft, draft, posted_keys
from graphsafe.bot.task import Task
from graphsafe.inputs.git import commit_of
from graphsafe.model import GraphsafeError
from graphsafe.report.text import plural


def run(task: Task) -> bool:
    job = task.job
    is_offline = not job.token and (job.is_from_fork or task.dry_run)
    if job.pull_number is None and not task.dry_run:
        raise GraphsafeError(
            "--mode suggest needs a pull request, and neither GITHUB_EVENT_PATH nor GITHUB_REF "
            "names one; run it on the pull_request event"
        )
    api = None if is_offline or job.pull_number is None else GitHub(job, task.say)
    if not task.report.findings:
        task.tell_standing("No findings, so there is nothing to post.")
        return task.leaves_nothing
    if api:
        try:
            _review(task, api)
        except Forbidden as error:
            task.fall_back(f"The token may not post a review ({error})")
        except ApiError:
            task.fall_back("The review was not posted")
            raise
    elif task.dry_run:
        _show(task, draft(task, _local_hunks(task), set()))
    else:
        task.fall_back("This pull request is from a fork, and the job has no token")
    return False


def _review(task: Task, api: GitHub) -> None:
    path = f"pulls/{task.job.pull_number}"
    if obstacle := _obstacle(task, api.get(path)):
        task.tell_standing(f"{obstacle}, so nothing was posted.")
        return
    hunks = {
        field_of(file, "filename"): lines.hunks(field_of(file, "patch") or "")
        for file in api.listed(f"{path}/files")
    }
    known = posted_keys(api.listed(f"{path}/reviews"), api.listed(f"{path}/comments"), task)
    review = draft(task, hunks, known)
    if review is None or task.dry_run:
        _show(task, review)
        return
    try:
        _post(task, api, review)
    except (Invalid, Forbidden, Throttled, Unanswered) as error:
        if obstacle := _obstacle(task, api.get(path)):
            task.tell_standing(f"{obstacle}, so nothing was posted.")
            return
        if not review.comments:
            raise
        task.say(f"{error}; posting the fixes as a patch instead")
        review = review.as_patch()
        _post(task, api, review)
    task.tell_standing(f"Posted {_contents(review)} on pull request {task.job.pull_number}.")
    if review.needs_patch_file:
        task.save_patch()


def _obstacle(task: Task, pull: Any) -> str:
    """Line numbers hold only for the commit that GitHub has as the head."""
    here, expected = task.checkout.head, task.job.head_sha
    current = field_of(pull, "head", "sha") or expected or here
    if field_of(pull, "state") == "closed":
        return "The pull request is closed"
    if here == current:
        return ""
    if here == expected:
        return "The pull request has moved since this job began"
    raise GraphsafeError(
        f"HEAD is {here[:12]}, but the head of the pull request is {current[:12]}; check out "
        "github.event.pull_request.head.sha, not the merge commit"
    )


def _post(task: Task, api: GitHub, review: Draft) -> None:
    path = f"pulls/{task.job.pull_number}/reviews"
    content = {"body": review.body, "comments": review.comments}
    fields = {"commit_id": task.checkout.head, "event": "COMMENT", **content}
    api.create(
        path,
        fields,
        stored=lambda: review.key in posted_keys(api.listed(path), (), task),
        insists=not review.comments,  # their number may be the cause
    )


def _contents(review: Draft) -> str:
    patch = " and a patch" if review.patch else ""
    return f"a review with {plural(len(review.comments), 'suggestion')}{patch}"


def _show(task: Task, review: Draft | None) -> None:
    if review is None:
        task.tell_standing("Every finding has been posted already, so nothing was added.")
        return
    for comment in review.comments:
        first, last = comment.get("start_line"), comment["line"]
        place = f"lines {first} to {last}" if first else f"line {last}"
        task.say(f"On {comment['path']}, {place}:\n\n{comment['body']}\n\n")
    task.say(f"{review.body}\n\nWould post {_contents(review)}.")


def _local_hunks(task: Task) -> dict[str, list[range]]:
    """The diff that a pull request against the base would have, for a dry run without GitHub."""
    checkout = task.checkout
    base = commit_of(checkout.top, task.since) if task.since else task.job.base_sha
    fork_point = base and checkout.asked("merge-base", "--end-of-options", base, "HEAD")
    if not fork_point:
        return {}
    diff = ("diff-tree", "-p", "-U3", "--no-ext-diff", "--no-textconv", fork_point, "HEAD", "--")
    return {each.path: lines.hunks(checkout.git(*diff, each.path)) for each in task.plan.changes}
