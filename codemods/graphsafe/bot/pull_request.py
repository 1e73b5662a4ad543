"""`--mode pull-request`: one branch of the bot's own, and one open pull request for it."""

from hashlib import sha256
from typing import Any

from graphsafe.bot import messages
from graphsafe.bot.github import ApiError, Forbidden, GitHub, Invalid
from graphsafe.bot.job import field_of
from graphsafe.bot.origin import Origin, Rejected
from graphsafe.bot.task import Task
from graphsafe.model import GraphsafeError

BRANCH_PREFIX = "graphsafe/fix-"
_PERMISSIONS = (
    "the job needs `contents: write` and `pull-requests: write`, and the repository's setting "
    '"Allow GitHub Actions to create and approve pull requests"'
)
_UPKEEP = (
    "The bot rebuilds this branch on each run, until someone else commits to it. To decline a "
    "fix for good, mark its line with `# graphsafe: ignore[RULE]`."
)


def run(task: Task) -> bool:
    if task.job.is_from_fork:
        task.fall_back(messages.IN_A_FORK)
        return not task.plan.changes and task.leaves_nothing
    keeper = _Keeper(task)
    try:
        return keeper.update() if task.plan.changes else keeper.retire()
    except Rejected as error:
        task.fall_back("The push was rejected")
        raise (
            GraphsafeError(f"{error}; {_PERMISSIONS}") if error.lacks_access else error
        ) from None
    except Forbidden as error:  # nobody reads the log of a scheduled run that passes
        task.fall_back("The token may not open or change a pull request")
        raise GraphsafeError(f"{error}; {_PERMISSIONS}") from None
    except ApiError:
        task.fall_back("The pull request was not brought up to date")
        raise
    return False


def _seal(tree: str, parents: list[str]) -> str:
    """A trailer that stops matching if the commit is amended, rebased or cherry-picked."""
    return f"Graphsafe-Seal: {sha256(' '.join([tree, *parents]).encode()).hexdigest()[:16]}"


class _Keeper:
    def __init__(self, task: Task) -> None:
        self._task, self._checkout = task, task.checkout
        self._api = GitHub(task.job, task.say) if task.job.token or not task.dry_run else None
        self._base = task.checkout.branch(task.job.branch)
        if self._base.startswith(BRANCH_PREFIX):
            raise GraphsafeError(f"{self._base} is the bot's own branch; check out its base")
        self._branch = BRANCH_PREFIX + self._base
        self._origin = Origin(task.checkout)

    def update(self) -> bool:
        task, branch = self._task, self._branch
        if self._origin.tip(self._base) is None:
            raise GraphsafeError(f"origin has no branch {self._base} for a pull request to target")
        pull, tip = self._open_pull(), self._origin.tip(branch)
        if task.dry_run:
            task.show_commit()
            unless = ", unless it is up to date or has commits by others," if tip else ""
            then = f"update pull request {pull['number']}" if pull else "open a pull request"
            task.tell_fixed(f"Would push this to {branch}{unless} and {then}.")
            return False
        if tip and not self._may_replace(tip, pull):
            task.tell_standing(self._left_alone())
            task.save_patch()
            return False
        commit = self._publish(tip)
        task.job.set_output("commit", commit)
        number, verb = self._describe(pull)
        task.job.set_output("pull-request", number)
        if verb or commit != tip:
            task.tell_fixed(f"{verb or 'Updated'} pull request {number}, from {branch}.")
        else:
            task.tell_fixed(f"Pull request {number} is up to date.")
        return task.leaves_nothing

    def retire(self) -> bool:
        task, news = self._task, ""
        pull, tip = self._open_pull(), self._origin.tip(self._branch)
        if task.dry_run:
            if pull:
                news = f"Would close pull request {pull['number']}, unless it has others' commits."
        elif tip and not self._may_replace(tip, pull):
            news = self._left_alone()
        else:
            if pull and self._api:
                body = "graphsafe closed this pull request, since nothing is left to fix."
                self._api.update(f"pulls/{pull['number']}", state="closed", body=body)
                news = f"Closed pull request {pull['number']}."
            if tip:
                try:
                    self._origin.push("", self._branch, replacing=tip)
                except Rejected as error:  # a branch that stays does no harm
                    task.say(f"{self._branch} was not deleted: {error}")
        task.tell_standing(f"Nothing to fix. {news}".strip())
        return task.leaves_nothing

    def _left_alone(self) -> str:
        return (
            f"The branch {self._branch} has commits by others, so it was left alone. "
            "Merge or delete it to have it kept up to date again."
        )

    def _pulls(self, state: str) -> list[Any]:
        """A fork may have a branch of the same name."""
        if not self._api:
            return []
        repository = self._task.job.repository
        head = f"{repository.partition('/')[0]}:{self._branch}"
        return [
            pull
            for pull in self._api.listed("pulls", state=state, head=head)
            if (field_of(pull, "head", "ref") or field_of(pull, "head")) in (self._branch, head)
            if (field_of(pull, "head", "repo", "full_name") or repository).lower()
            == repository.lower()
            if pull.get("state", state) == state
        ]

    def _open_pull(self) -> Any:
        return next(iter(self._pulls("open")), None)

    def _may_replace(self, tip: str, pull: Any) -> bool:
        """The bot never builds on another's commit, so a sealed tip vouches for the branch."""
        if self._checkout.asked("cat-file", "-e", tip) is None:
            self._origin.fetch(self._branch)
        tree, parents, message = self._checkout.read_commit(tip)
        if _seal(tree, parents) in message.splitlines() or self._checkout.contains(tip):
            return True
        return not pull and any(
            field_of(old, "merged_at") and field_of(old, "head", "sha") == tip
            for old in self._pulls("closed")
        )

    def _publish(self, tip: str | None) -> str:
        head, tree = self._checkout.head, self._checkout.tree_with(self._task.plan.changes)
        if tip:
            old_tree, old_parents, _ = self._checkout.read_commit(tip)
            if old_tree == tree and head in old_parents:
                return tip

        def pushed(parents: list[str], replacing: str) -> str:
            message = f"{messages.commit_message(self._task.plan)}\n{_seal(tree, parents)}\n"
            commit = self._checkout.commit(tree, parents, message)
            self._origin.push(commit, self._branch, replacing)
            return commit

        try:
            return pushed([head], tip or "")
        except Rejected as error:
            if not tip or error.lacks_access:
                raise
            return pushed([tip, head], "")  # origin may allow only fast-forwards

    def _describe(self, pull: Any) -> tuple[Any, str]:
        """Return the pull request's number, and what was done to it."""
        assert self._api
        title = messages.subject(self._task.plan)
        body = self._task.fixed_page(f"{messages.WHY}\n\n{_UPKEEP}", messages.BODY_ROOM)
        if not pull:
            fields = {"title": title, "body": body, "head": self._branch, "base": self._base}
            try:
                opened = self._api.create("pulls", fields, self._open_pull)
                return field_of(opened, "number"), "Opened"
            except Invalid:
                if not (pull := self._open_pull()):  # another job may have been quicker
                    raise
        if (pull.get("title"), (pull.get("body") or "").split()) == (title, body.split()):
            return pull["number"], ""
        self._api.update(f"pulls/{pull['number']}", title=title, body=body)
        return pull["number"], "Updated"
