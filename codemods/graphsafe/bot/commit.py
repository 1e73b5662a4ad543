"""`--mode commit`: one commit of the safe fixes on the checked-out branch, pushed to origin."""

from graphsafe.bot import messages
from graphsafe.bot.origin import Origin, Rejected
from graphsafe.bot.task import Task
from graphsafe.model import GraphsafeError
from graphsafe.report.text import plural


def run(task: Task) -> bool:
    checkout = task.checkout
    if not task.plan.changes:
        task.tell_standing("Nothing to fix, so there is nothing to commit.")
        return task.leaves_nothing
    if task.job.is_from_fork:
        task.fall_back(messages.IN_A_FORK)
        return False
    branch, origin = checkout.branch(task.job.branch), Origin(checkout)
    moved = f"The branch {branch} has moved on origin, so nothing was committed or pushed."
    tip = origin.tip(branch)
    if _has_moved(task, branch, tip):
        task.tell_standing(moved)
        return False
    fixes = f"the fixes of {plural(len(task.plan.fixed), 'finding')}"
    if task.dry_run:
        task.show_commit()
        task.tell_fixed(f"Would commit {fixes} and push them to {branch}.")
        return False
    tree = checkout.tree_with(task.plan.changes)
    commit = checkout.commit(tree, [checkout.head], messages.commit_message(task.plan))
    try:
        origin.push(commit, branch)
    except Rejected as error:
        if origin.tip(branch) != tip:
            task.tell_standing(moved)
        else:
            task.fall_back_from_push(error)
        return False
    task.job.set_output("commit", commit)
    try:
        checkout.advance(commit)
    except GraphsafeError as error:
        raise GraphsafeError(
            f"{commit[:12]} was pushed, but this checkout could not follow it: {error}"
        ) from None
    task.tell_fixed(f"Committed {fixes} as {commit[:12]} and pushed them to {branch}.")
    return task.leaves_nothing


def _has_moved(task: Task, branch: str, tip: str | None) -> bool:
    """A push must not undo a deletion or a rewind, even though git would allow it."""
    checkout = task.checkout
    if tip == checkout.head:
        return False
    if not checkout.attached_branch:
        _, parents, _ = checkout.read_commit(checkout.head)
        if len(parents) > 1 and tip in parents:
            raise GraphsafeError(
                f"HEAD is a merge of {branch} and not the branch itself; check out the branch"
            )
        return True
    last_seen = checkout.asked("rev-parse", "-q", "--verify", f"refs/remotes/origin/{branch}")
    if tip is None:
        return last_seen is not None
    return last_seen not in (None, tip) or not checkout.contains(tip)
