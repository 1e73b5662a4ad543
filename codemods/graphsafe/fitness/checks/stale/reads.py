"""Each value that a region reads from outside, with the stores that may change it later."""

from __future__ import annotations

import ast
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, islice, takewhile

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.values import (
    Class,
    Dict,
    Either,
    External,
    Instance,
    Method,
    ModuleValue,
    Role,
    Seq,
    Unknown,
    Value,
    has_role,
    parts,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, CONTENTS, Write
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.checks import aliases
from graphsafe.fitness.checks.stale import stores, timing
from graphsafe.fitness.checks.stale.settings import RATES, changes_of_functions, changes_of_settings
from graphsafe.fitness.checks.stale.stores import Change, first_late, outside, writes_to
from graphsafe.fitness.checks.stale.unfollowed import is_stored, unfollowed
from graphsafe.fitness.objections import Cause, Fitness, Objection, Objections, listed, spelling
from graphsafe.fitness.region import Region, may_be_tensor, options_of, value_at

_TYPES: dict[str, type] = {"list": list, "set": set, "deque": deque}


def check_stale_reads(region: Region, faults: Container[ast.AST]) -> Objections:
    """One objection for each late change, which names what the graph reads of it."""
    reads: dict[Change, dict[str, None]] = {}
    for what, change in _stale_reads(region, faults):
        reads.setdefault(change, {})[what] = None
    for (cause, module, node), read in reads.items():
        verb = "may" if cause is Cause.WRITE_UNSEEN else "would"
        reason = f"the graph {verb} keep the first value of {listed(list(read))}"
        yield Objection(cause, reason, module, node)


def _stale_reads(region: Region, faults: Container[ast.AST]) -> Iterator[tuple[str, Change]]:
    seen: set[object] = set()
    arguments, clock = _traced_afresh(region), timing.Timing(region)
    stray = _stray_writes(region, clock)
    for frame, node in region.nodes():
        value = value_at(frame, node)
        if not isinstance(node, ast.expr) or not isinstance(
            getattr(node, "ctx", ast.Load()), ast.Load
        ):
            continue
        if isinstance(value, External) and value.name == "os.environ":
            yield "the environment", Change(Cause.MAY_GO_STALE, frame.module, node)
        if isinstance(value, External | Method | ModuleValue | Class) or value in arguments:
            continue
        if any(origin in faults and isinstance(origin, ast.Attribute) for origin in value.origins):
            continue  # a counter, which has a finding of its own
        place, changes = _rebindings(clock, frame, node)
        is_outer = place is not None or getattr(value, "home", None) not in (None, *region.frames)
        if is_outer and (place, value) not in seen:
            seen.add((place, value))
            changes = chain(
                changes, _changes_in_place(region, frame, node, place is not None, stray)
            )
            yield from _late(clock, f"`{spelling(frame.module, node)}`", changes)
    yield from _late(clock, "a value bound to a function", changes_of_functions(region))
    callees = (value_at(frame, n.func) for frame, n in region.nodes() if isinstance(n, ast.Call))
    held = region.keras_objects.union(*map(keras.objects_in, filter(keras.kind_of, callees)))
    if held:
        yield from _late(clock, "this setting", changes_of_settings(clock, held))


def _traced_afresh(region: Region) -> set[Value]:
    """A tf.function traces again when a container among its arguments has changed."""
    pending = [
        value
        for entry in region.entries
        if TraceKind.FUNCTION in region.analysis.kinds_entering([entry])
        for node, value in entry.facts.items()
        if isinstance(node, ast.arg) and isinstance(value, Seq | Dict) and entry.function
        if node.arg not in entry.function.defaults or entry.function.defaults[node.arg] is not value
    ]
    found: set[Value] = set()
    while pending:
        found.add(held := pending.pop())
        pending += [
            part for part in parts(held) if isinstance(part, Seq | Dict) and part not in found
        ]
    return found


def _late(clock: timing.Timing, what: str, changes: Iterable[Change]) -> list[tuple[str, Change]]:
    """The surest of the changes that can come after the trace."""
    found: dict[Cause, Change] = {}
    for cause, module, node in changes:
        if cause not in found and (lateness := clock.of_change(module, node)):
            if cause is Cause.STALE_READ and lateness is Fitness.UNKNOWN:
                cause = Cause.MAY_GO_STALE
            found.setdefault(cause, Change(cause, module, module.statement_of(node)))
            if cause is Cause.STALE_READ:
                break
    order = (Cause.STALE_READ, Cause.MAY_GO_STALE, Cause.WRITE_UNSEEN)
    return [(what, found[cause]) for cause in order if cause in found][:1]


def _rebindings(
    clock: timing.Timing, frame: Frame, node: ast.expr
) -> tuple[object, Iterator[Change]]:
    """The name or attribute from outside the region that is read, if any, and the stores to it."""
    region = clock.region
    if isinstance(node, ast.Name):
        home = frame.home_of(node.id)
        if home and home not in region.frames:
            return (home, node.id), _of_name(clock, home, node)
    elif isinstance(node, ast.Attribute) and not may_be_tensor(frame, node.value):
        owner = value_at(frame, node.value)
        if getattr(owner, "home", None) not in region.frames:
            return (owner, node.attr), _of_attribute(clock, frame, owner, node.attr)
    return None, iter(())


def _of_name(clock: timing.Timing, home: Frame, read: ast.Name) -> Iterator[Change]:
    module, name = home.module, read.id
    own = _own_stores(home.node).get(name, [])
    anywhere = module.flow_of(home.node).stores(name) if name in module.rebound_names else own
    for node in anywhere:
        is_home = node in own or _is_declared_outer(module, node)
        if node in own and _precedes_closure(home, node, read):
            continue
        if is_home and module.source.sees(read.lineno, node.lineno):
            yield Change(Cause.STALE_READ, module, node)
    if isinstance(home.node, ast.Module):  # `config.RATE = ...`, from another module
        yield from _of_attribute(clock, home, ModuleValue(module), name)


def _precedes_closure(home: Frame, store: ast.Name, read: ast.Name) -> bool:
    """Each call of a function has its own locals, so a later call's store reaches no earlier closure."""
    above = list(takewhile(lambda node: node is not home.node, home.module.ancestors(read)))
    if not home.function or not any(isinstance(n, ast.FunctionDef | ast.Lambda) for n in above):
        return False
    statement = home.module.statement_of(store)
    shares_loop = any(loop in above for loop in loops_around(home.module, store))
    return not shares_loop and (statement.end_lineno or 0) < read.lineno


@lru_cache(maxsize=1024)
def _own_stores(scope: ast.AST) -> dict[str, list[ast.Name]]:
    found: dict[str, list[ast.Name]] = {}
    for node in walk_scope([] if isinstance(scope, ast.Lambda) else vars(scope)["body"]):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.setdefault(node.id, []).append(node)
    return found


def _is_declared_outer(module: Module, store: ast.Name) -> bool:
    declarations = (
        n
        for n in ast.walk(timing.scope_of(module, store))
        if isinstance(n, ast.Global | ast.Nonlocal)
    )
    return any(store.id in declaration.names for declaration in declarations)


def _of_attribute(clock: timing.Timing, frame: Frame, owner: Value, name: str) -> Iterator[Change]:
    if getattr(owner, "external", "").startswith("keras.optimizers.") and name in RATES:
        return
    region = clock.region
    if isinstance(owner, Unknown | Either):
        to_any = first_late(clock, stores.to_name(region.analysis, ANY_ATTRIBUTE))
    else:
        to_any = stores.to_any_attribute(region.analysis, owner)
    for write in chain(writes_to(region, name), outside(region, to_any)):
        for written in options_of(write.owner):
            if cause := _meets(written, owner, write):
                yield Change(cause, write.frame.module, write.node)
    yield from unfollowed(region, frame, owner, name, is_stored)


def _meets(written: Value, owner: Value, write: Write) -> Cause | None:
    """May a store to an attribute of one object be a store to that of the other?"""
    if isinstance(written, Unknown) or isinstance(owner, Unknown | Either):
        if isinstance(owner, ModuleValue):
            return None
        return Cause.WRITE_UNSEEN if write.name == ANY_ATTRIBUTE else Cause.MAY_GO_STALE
    if isinstance(owner, ModuleValue):
        return Cause.STALE_READ if getattr(written, "module", None) is owner.module else None
    if written is owner:
        return Cause.STALE_READ if write.is_sure else Cause.WRITE_UNSEEN
    # The analysis may take two objects of a class for one, or one for two.
    ours, theirs = (getattr(each, "cls", each) for each in (owner, written))
    if isinstance(ours, Class) and isinstance(theirs, Class):
        is_related = ours in theirs.ancestors or theirs in ours.ancestors
        return (Cause.MAY_GO_STALE if write.is_sure else Cause.WRITE_UNSEEN) if is_related else None
    return None


def _changes_in_place(
    region: Region,
    frame: Frame,
    node: ast.expr,
    is_named: bool,
    stray: Callable[[Value], list[Write]],
) -> Iterator[Change]:
    value = value_at(frame, node)
    held = [
        each
        for each in (value, *parts(value))
        if _is_mutable(each) and getattr(each, "home", None) not in region.frames
    ]
    if not held or not (is_named or value in held):
        return
    is_exposed = cache(lambda: held != [value] or _is_exposed(region, frame, node))
    for each in held:
        keys = (last_word(node) or None, each, *getattr(each, "identity", ()))
        near = (write for key in keys for write in region.analysis.changes_inside.get(key, ()))
        near = (write for write in near if stores.is_of_program(region.analysis, write))
        for write in chain(outside(region, near), stray(each)):
            for written in options_of(write.owner):
                cause = _shares(region.analysis, written, each, write, last_word(node))
                if cause and (cause is not Cause.WRITE_UNSEEN or is_exposed()):
                    yield Change(cause, write.frame.module, write.node)
    if isinstance(node, ast.Attribute):
        yield from unfollowed(
            region, frame, value_at(frame, node.value), node.attr, aliases.is_written_through
        )
    elif isinstance(node, ast.Name) and is_named:
        yield from unfollowed(
            region, frame, ModuleValue(frame.module), node.id, aliases.is_written_through
        )


def _is_mutable(value: Value) -> bool:
    if isinstance(value, Seq):
        return value.kind in _TYPES
    is_table = isinstance(value, Instance) and value.external.startswith("pd.")
    return (
        is_table
        or isinstance(value, Dict | Unknown)
        or (has_role(value, Role.ARRAY) and value.shape != ())
    )


def _shares(
    analysis: Analysis, written: Value, held: Value, write: Write, word: str
) -> Cause | None:
    """May a change inside one object be a change inside the other?"""
    is_spelt_alike = last_word(write.target) == word != ""
    if written is held and not isinstance(held, Unknown):
        return Cause.STALE_READ if write.is_sure else Cause.WRITE_UNSEEN
    if isinstance(written, Seq | Dict) and isinstance(held, Seq | Dict):
        if written.identity.isdisjoint(held.identity):
            return None
        return Cause.MAY_GO_STALE if write.is_sure else Cause.WRITE_UNSEEN
    if isinstance(written, Unknown):
        kind = (
            _TYPES[held.kind] if isinstance(held, Seq) else dict if isinstance(held, Dict) else None
        )
        if kind and write.method and not hasattr(kind, write.method):
            return None
    elif not (isinstance(held, Unknown) or type(written) is type(held)):
        return None
    elif isinstance(write.target, ast.Name) and not is_spelt_alike:
        if analysis.remembering(_is_private)(write.frame, write.target):
            return None
    return Cause.MAY_GO_STALE if is_spelt_alike and write.is_sure else Cause.WRITE_UNSEEN


def _is_private(_: Analysis, frame: Frame, name: ast.Name) -> bool:
    """It was made on the spot, and has no other name."""
    return aliases.other_holder(frame, name.id, frame.module.statement_of(name)) is None


def _stray_writes(region: Region, clock: timing.Timing) -> Callable[[Value], list[Write]]:
    """One late write that may hit a value for all that is known, which depends on its type alone."""
    found: dict[object, list[Write]] = {}

    def first(held: Value) -> list[Write]:
        kind = type(held), getattr(held, "kind", "")
        if kind not in found:
            hits = (
                write
                for write in writes_to(region, CONTENTS)
                for written in options_of(write.owner)
                if written is not held or isinstance(held, Unknown)
                if not (isinstance(written, Seq | Dict) and isinstance(held, Seq | Dict))
                if _shares(region.analysis, written, held, write, "")
                and clock.lateness(write.frame.module, write.node)
            )
            found[kind] = list(islice(hits, 1))
        return found[kind]

    return first


def _is_exposed(region: Region, frame: Frame, node: ast.expr) -> bool:
    """Can it be reached other than through its own name? If not, no other store can hit it."""
    word, analysis = last_word(node), region.analysis
    if not isinstance(node, ast.Name | ast.Attribute) or (
        isinstance(node, ast.Name) and node.id in frame.env
    ):
        return True
    if analysis.remembering(_is_handed_on)(word):
        return True
    home = frame.home_of(word) if isinstance(node, ast.Name) else None
    return home is not None and word in home.module.flow_of(home.node).parameters


def _is_handed_on(analysis: Analysis, word: str) -> bool:
    for user, use in analysis.remembering(_uses_by_word)()[word]:
        if isinstance(use.ctx, ast.Load):
            if not aliases.only_reads(user, use):
                return True
        elif not aliases.is_fresh(user, getattr(user.module.parent(use), "value", use)):
            return True
    return False


def _uses_by_word(analysis: Analysis) -> dict[str, list[tuple[Frame, ast.Name | ast.Attribute]]]:
    """The names and attributes that are spelt alike, in each context that evaluates them."""
    uses: dict[str, list[tuple[Frame, ast.Name | ast.Attribute]]] = defaultdict(list)
    for frame in analysis.live:
        for node in frame.facts:
            if type(node) is ast.Name:
                uses[node.id].append((frame, node))
            elif type(node) is ast.Attribute:
                uses[node.attr].append((frame, node))
    return uses
