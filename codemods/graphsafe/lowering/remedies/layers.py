"""Layers that a method makes on each call, made once in `__init__`."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Class, External, Instance
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, walk_scope
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.blocks import reindent
from graphsafe.rewrite.removal import without_statement

_ADVICE = "each eager call makes new weights; create it once, in __init__ or build, if it is meant to keep them"
# What a Keras layer or a tf.Module has of its own, of the words that a local may be called.
_TAKEN = frozenset(
    [
        "layers",
        "weights",
        "variables",
        "losses",
        "metrics",
        "input",
        "inputs",
        "output",
        "outputs",
        "name",
        "dtype",
        "built",
        "build",
        "call",
        "compile",
        "loss",
        "optimizer",
        "predict",
        "evaluate",
        "fit",
        "save",
        "summary",
        "history",
        "path",
        "trainable",
        "submodules",
        "state",
        "updates",
        "export",
        "quantize",
    ]
)


def make_in_constructor(w: Writer, call: ast.Call) -> None:
    """All the layers of a method move together, so that they keep their order."""
    method = w.scope_of(call)
    mover = _Mover(w, method)
    mover.check(mover.whole(call))
    sites = (e.node for e in w.index.by_hazard[Hazard.VARIABLE] if e.frame.node is method)
    wholes = {mover.whole(site) for site in sites if isinstance(site, ast.Call)}
    mover.move([each for each in sorted(wholes, key=w.source.span) if mover.can_move(each)])
    reason = "the layer keeps its weights from call to call, where each eager call made new ones"
    w.doubt(Cause.A_CHOICE, reason)


class _Mover:
    def __init__(self, w: Writer, method: ast.AST) -> None:
        self.w, self.refusal = w, w.refusal(Cause.MAKES_VARIABLES, _ADVICE)
        cls = w.parent(method)
        members = cls.body if isinstance(cls, ast.ClassDef) else []
        init = next((m for m in members if getattr(m, "name", "") == "__init__"), None)
        if not (isinstance(method, ast.FunctionDef) and isinstance(init, ast.FunctionDef)):
            raise self.refusal
        selves = {each.arg for scope in (method, init) for each in parameters_of(scope)[:1]}
        frames = w.analysis.frames_of[method]
        if len(selves) != 1 or any(f.function and f.function.binding for f in frames):
            raise self.refusal
        # A helper that is called from two places stands for two sets of weights.
        sites = {(f.module, site) for frame in frames for f, site in w.analysis.callers[frame]}
        is_repeated = len(sites) > 1 or any(any(loops_around(*site)) for site in sites)
        if is_repeated and method.name not in ("call", "__call__"):
            raise self.refusal
        if any(isinstance(node, ast.Return) for node in walk_scope(init.body)):
            raise self.refusal
        self.method, self.init, [self.receiver] = method, init, selves
        self.taken = {*_TAKEN, *w.draft.workshop.names_taken[cls]}
        self.taken |= {getattr(n, "attr", "") for n in ast.walk(w.module.tree) if self._is_own(n)}
        self.taken |= {getattr(member, "name", "") for member in members}

    def _is_own(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == self.receiver

    def whole(self, call: ast.Call) -> ast.Call:
        """The Sequential or the wrapper that a layer is made for."""
        w, user = self.w, self.w.parent(call)
        while isinstance(user, ast.List | ast.Tuple | ast.keyword):
            user = w.parent(user)
        is_given = isinstance(user, ast.Call) and user.func is not call
        return (
            self.whole(user)
            if is_given and isinstance(user, ast.Call) and w.holds(user, Instance)
            else call
        )

    def can_move(self, made: ast.Call) -> bool:
        try:
            self.check(made)
        except Refusal:
            return False
        return True

    def check(self, made: ast.Call) -> None:
        w = self.w
        is_layer = keras.kind_of(w.value(made)) in ("layer", "model")
        if not is_layer or any(loops_around(w.module, made)) or w.scope_of(made) is not self.method:
            raise self.refusal
        if not all(getattr(w.parent(use), "func", None) is use for use in self._uses(made)):
            raise self.refusal
        is_chosen = any(isinstance(above, ast.If | ast.IfExp) for above in w.module.ancestors(made))
        for name in names_in([made]):
            if name.id == self.receiver:
                is_at_hand = not is_chosen and self._is_setting(w.parent(name))
            else:
                flows = w.index.flow(self.method), w.index.flow(self.init)
                is_local = any(name.id in flow.parameters or flow.stores(name.id) for flow in flows)
                is_at_hand = not is_local and self._is_bound_early(name)
            if not is_at_hand:
                reason = (
                    f"{w.quoted(name)} may not be at hand in __init__; create the layer in build"
                )
                raise w.refusal(Cause.NOT_AT_HAND, reason)

    def _is_bound_early(self, name: ast.Name) -> bool:
        stores = [
            n
            for n in self.w.module.spelt[name.id]
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        ]
        is_fixed = len(stores) == 1 and stores[0].lineno < self.init.lineno
        return is_fixed or (not stores and self.w.holds(name, External | Class))

    def _is_setting(self, read: ast.AST) -> bool:
        """`self.units`, which only `__init__` stores."""
        spelt = self.w.module.spelt[read.attr] if isinstance(read, ast.Attribute) else []
        stores = [n for n in spelt if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
        owner = self.w.parent(self.init)
        own = [n for n in stores if owner in self.w.module.ancestors(n) or not self._is_own(n)]
        return bool(own) and all(
            self.w.parent(self.w.module.statement_of(n)) is self.init for n in own
        )

    def _local(self, made: ast.Call) -> ast.Name | None:
        match self.w.parent(made):
            case ast.Assign(targets=[ast.Name() as name]):
                return name
        return None

    def _uses(self, made: ast.Call) -> list[ast.expr]:
        local = self._local(made)
        if local is None:
            return [made]
        flow = self.w.flow(made)
        readers: list[ast.expr] = [*flow.readers(local)]
        if not all(flow.only_definition(each) is local for each in flow.readers(local)):
            raise self.refusal
        return readers

    def move(self, layers: list[ast.Call]) -> None:
        w, last = self.w, self.init.body[-1]
        indent, lines = w.edit.indent(last), []
        for made in layers:
            statement = w.module.statement_of(made)
            attribute = f"{self.receiver}.{self._name(made)}"
            old = w.edit.indent(statement)
            comment = w.edit.comment_after(statement) if self._local(made) else ""
            lines.append(reindent(f"{old}{attribute} = {w.text(made)}{comment}", old, indent))
            for use in self._uses(made):
                w.edit.add(*w.source.span(use), attribute)
            if self._local(made):
                w.edit.add(*without_statement(w.source, statement))
        if not w.style.has_line_alone(last):
            raise self.refusal
        end = w.source.text.index("\n", w.source.span(last)[1])
        w.edit.add(end, end, "".join(f"\n{line}" for line in lines))

    def _name(self, made: ast.Call) -> str:
        """Its own local name, or else its class and what it computes."""
        w, local = self.w, self._local(made)
        kind = w.text(made.func).rpartition(".")[2]
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        wishes = [local.id, f"{local.id}_layer"] if local else [kind]
        match w.module.statement_of(made):
            case ast.Assign(targets=[ast.Name(id=result)]) if not local and len(result) > 1:
                wishes.insert(0, f"{result}_{kind}")
        wishes += [f"{wishes[0]}_{number}" for number in range(2, len(self.taken) + 3)]
        name = next(wish for wish in wishes if wish not in self.taken)
        self.taken.add(name)
        return name
