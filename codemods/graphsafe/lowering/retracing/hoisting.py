"""Make a function once: before its loop, as a method, or at the top level."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.flow import first_line, last_word, names_in, stored_names
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.retracing import renewal
from graphsafe.analysis.retracing.loops import TOO_OFTEN, Loops, loops_above, loops_around
from graphsafe.analysis.state.sources import Place
from graphsafe.fitness.checks.variables import check_first_call_only
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.fitness.region import Region
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.retracing.supposing import entries_of, traced_less_often
from graphsafe.rewrite.blocks import reindent
from graphsafe.rewrite.removal import without_statement

_PLAIN = (ast.Constant, ast.Name, ast.Tuple, ast.UnaryOp, ast.unaryop, ast.Load)


def make_once(w: Writer, made: Place, entry: Frame, wish: str) -> None:
    """`made` gives a function, which is or which reaches the graph that starts at `entry`."""
    if made.frame.module is not w.module:
        raise w.refusal(Cause.NOT_AT_HAND, f"the function is made in {made.frame.module.path.name}")
    entries = entries_of(w.analysis, entry.node)
    region = Region(w.analysis, entries)
    w.draft.doubts += traced_less_often(region)
    w.heed(check_first_call_only(region, entries))
    _Mover(w, made, wish).move()


class _Mover:
    def __init__(self, w: Writer, made: Place, wish: str) -> None:
        self.w, self.frame, self.wish = w, made.frame, wish
        self.code = made.at(renewal.definition_at(made))
        self.node = self.code.node
        self.statement = w.module.statement_of(self.node)
        self.captured = list(renewal.captured(self.code))

    def move(self) -> None:
        w, calls = self.w, self.w.analysis.calls
        for signature in (n for n in ast.walk(self.node) if isinstance(n, ast.arguments)):
            for default in filter(None, (*signature.defaults, *signature.kw_defaults)):
                if not all(isinstance(part, _PLAIN) for part in ast.walk(default)):
                    reason = f"its default {w.quoted(default)} is worked out anew each time"
                    raise w.refusal(Cause.NOT_AT_HAND, reason)
        loops = [w.module.statement_of(loop) for loop in loops_around(self.code)]
        outside = loops_above(self.code, calls) - set(loops_around(self.code))
        is_called_often = Loops(calls, outside).runs(self.code) >= TOO_OFTEN
        local = [n for n in self.captured if self.frame.home_of(last_word(n.node)) is self.frame]
        if is_called_often and self._can_leave(local):
            self._out_of_function(is_method=bool(local))
            return
        for loop in reversed(loops):
            if not (changing := self._rebound_in(loop)):
                self._before_loop(loop)
                return
        blamed = changing if loops else [last_word(name.node) for name in local]
        reason = f"it reads `{next(iter(blamed), '...')}`, which changes; make that an argument"
        raise w.refusal(Cause.NOT_AT_HAND, reason)

    def _rebound_in(self, loop: ast.stmt) -> list[str]:
        bound = {n.id for n in names_in([loop]) if not isinstance(n.ctx, ast.Load)}
        bound |= {n.name for n in ast.walk(loop) if isinstance(n, ast.FunctionDef | ast.ClassDef)}
        bound |= self.w.module.rebound_names
        return [word for name in self.captured if (word := last_word(name.node)) in bound]

    def _own_name(self) -> str:
        """The name that the statement gives it, where that is all that the statement does."""
        match self.statement:
            case ast.FunctionDef(name=name) if self.statement is self.node:
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is self.node:
                pass
            case _:
                return ""
        scope = self.frame.node
        others = [n for n in ast.walk(scope) if isinstance(n, ast.FunctionDef) and n.name == name]
        flow = self.w.index.flow(scope)
        if len(others) + len(flow.stores(name)) + (name in flow.parameters) > 1:
            raise self.w.refusal(Cause.NOT_AT_HAND, f"`{name}` is bound in several places")
        for read in flow.loads(name):
            if (
                getattr(self.w.parent(read), "attr", "get_concrete_function")
                != "get_concrete_function"
            ):
                reason = (
                    f"{self.w.quoted(self.w.parent(read))} would be that of one shared function"
                )
                raise self.w.refusal(Cause.SHARED_MEMORY, reason)
        return name

    def _cut(self, indent: str) -> str:
        """Take the statement out, and give its lines at another indentation."""
        w, statement = self.w, self.statement
        parent = w.parent(statement)
        is_alone = any(block == [statement] for _, block in ast.iter_fields(parent))
        if is_alone or not w.style.has_line_alone(statement):
            raise w.refusal(Cause.NOT_AT_HAND, f"{w.quoted(statement)} cannot be moved by itself")
        first = self._first_line(statement)
        lines = w.source.lines[first - 1 : statement.end_lineno]
        start = w.source.line_starts[first - 1]
        end = without_statement(w.source, statement)[1]
        rest = w.source.text[end:]
        is_last = not rest.lstrip("\n").startswith(w.edit.indent(statement))
        w.edit.add(start, end + (0 if is_last else len(rest) - len(rest.lstrip("\n"))), "")
        return reindent("\n".join(lines), w.edit.indent(statement), indent)

    def _first_line(self, statement: ast.stmt) -> int:
        """With its decorators, and the comments just above it."""
        line = first_line(statement)
        while line > 1 and self.w.source.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line

    def _insert(self, before: ast.stmt, text: str, gap: int) -> None:
        source, line = self.w.source, self._first_line(before)
        above = source.lines[line - 2].strip() if line > 1 else ""
        lead = "\n" * gap if above and not above.endswith(":") else ""
        at = source.line_starts[line - 1]
        self.w.edit.add(at, at, lead + text + "\n" * (gap + 1))

    def _definition(self, name: str, indent: str) -> str:
        """An expression under a name of its own."""
        w, node = self.w, self.node
        if isinstance(node, ast.Lambda):
            header = f"{indent}def {name}({ast.unparse(node.args)}):"
            return f"{header}\n{indent}{w.style.step}return {w.text(node.body)}"
        return f"{indent}{name} = {w.text(node)}"

    def _before_loop(self, loop: ast.stmt) -> None:
        w, indent = self.w, self.w.edit.indent(loop)
        if not w.style.starts_line(loop):
            raise w.refusal(Cause.NOT_AT_HAND, f"{w.quoted(loop)} shares its line")
        if self._own_name():
            text = self._cut(indent)
        else:
            name = w.names.fresh(self.wish)
            text = self._definition(name, indent)
            w.edit.add(*w.source.span(self.node), name)
        is_def = isinstance(self.node, ast.FunctionDef) or text.lstrip().startswith("def ")
        self._insert(loop, text, is_def * (1 if indent else 2))

    def _can_leave(self, local: list[Place]) -> bool:
        """Its function gives it nothing, or only the receiver."""
        w, function = self.w, self.frame.function
        if function is None or not isinstance(function.node, ast.FunctionDef):
            return False
        holder = w.parent(function.node)
        top = w.parent(holder) if isinstance(holder, ast.ClassDef) else holder
        if not isinstance(top, ast.Module) or w.source.notebook:
            return False
        is_method = bool(function.owner and not function.binding)
        receiver = [parameter.arg for parameter in parameters_of(function.node)[:is_method]]
        return all(last_word(name.node) in receiver for name in local)

    def _out_of_function(self, is_method: bool) -> None:
        w, outer = self.w, self.frame.node
        assert isinstance(outer, ast.FunctionDef)
        own = self._own_name()
        name = own or self.wish
        uses = w.index.flow(outer).loads(own) if own else [self.node]
        spelt = [
            node for node in w.module.spelt.get(name, ()) if outer not in w.module.ancestors(node)
        ]
        defined = (n for n in ast.walk(w.module.tree) if getattr(n, "name", "") == name)
        if spelt or any(node is not self.node for node in defined):
            raise w.refusal(Cause.NOT_AT_HAND, f"the name `{name}` is taken outside its function")
        if is_method:
            self._onto_object(outer, f"_{name.lstrip('_')}", uses)
            return
        top = [outer, *w.module.ancestors(outer)][-2]
        assert isinstance(top, ast.stmt)
        self._check_bound_before(top)
        if not own:
            w.edit.add(*w.source.span(self.node), name)
        self._insert(top, self._cut("") if own else self._definition(name, ""), 2)

    def _check_bound_before(self, top: ast.stmt) -> None:
        """A function's body runs later, but its header and any other expression run at once."""
        w, node = self.w, self.node
        is_def = isinstance(node, ast.FunctionDef | ast.Lambda)
        early = [*getattr(node, "decorator_list", ()), vars(node)["args"]] if is_def else [node]
        later = w.module.tree.body[w.module.tree.body.index(top) :]
        bound = {*stored_names(later), *(getattr(statement, "name", "") for statement in later)}
        for name in names_in(early):
            if name.id in bound or name.id in w.module.rebound_names:
                raise w.refusal(Cause.NOT_AT_HAND, f"`{name.id}` is bound too late")

    def _onto_object(
        self, method: ast.FunctionDef, name: str, uses: list[ast.Name] | list[ast.AST]
    ) -> None:
        w, node = self.w, self.node
        receiver = parameters_of(method)[0].arg
        decorators = getattr(node, "decorator_list", [])
        reads_receiver = w.mentions([*decorators, getattr(node, "args", node)][:-1], [receiver])
        is_taken = any(name in module.source.text for module in w.analysis.mentioning(w.module))
        if isinstance(node, ast.FunctionDef) and len(decorators) == 1 and not reads_receiver:
            if not (w.mentions([node.args], [receiver]) or w.mentions(node.body, [node.name])):
                name = node.name if is_taken else name
                self._as_method(method, node, name, receiver)
                for use in uses:
                    w.edit.add(*w.source.span(use), f"{receiver}.{name}")
                return
        raise self._by_hand()

    def _as_method(
        self, method: ast.FunctionDef, node: ast.FunctionDef, name: str, receiver: str
    ) -> None:
        text = self._cut(self.w.edit.indent(method))
        before, header, after = text.partition(f"def {node.name}(")
        if not header:
            raise self._by_hand()
        has_others = not after.lstrip().startswith(")")
        separator = "," + " " * (not after.startswith("\n")) if has_others else ""
        self._insert(method, f"{before}def {name}({receiver}{separator}{after}", 1)

    def _by_hand(self) -> Refusal:
        return self.w.refusal(Cause.NOT_AT_HAND, "make it once, in __init__")
