"""Rewrite the functions of one module that a fix's lifted values pass through.

Every use of a lifted value either has a handler here, or passes the value on unchanged, or
refuses the whole fix.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import DATASET_TRACES, Frame, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Dict,
    External,
    Role,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    has_role,
    is_real,
    parts,
)
from graphsafe.analysis.program.flow import stored_names
from graphsafe.lowering.control import accumulators, branching, columns, comprehensions, loops
from graphsafe.lowering.core.draft import Refusal
from graphsafe.lowering.core.editor import Span
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift import calls
from graphsafe.lowering.lift.shared_functions import function_spans
from graphsafe.lowering.values import (
    arithmetic,
    assignment,
    conditions,
    formatting,
    indexing,
    lookups,
    messages,
    numpy_calls,
    sizes,
    stacks,
    strings,
    tf_calls,
)

_PASS_THROUGH = (
    ast.Tuple,
    ast.List,
    ast.Dict,
    ast.Slice,
    ast.Name,
    ast.Constant,
    ast.keyword,
    ast.Call,
)
_SELF_ASSIGNMENT = re.compile(r"(\w+) = \1")  # what is left of `x = x.numpy()`


class Translator(Writer):
    # Expressions

    def code(self, node: ast.AST) -> str:
        if node in self.overrides:
            return self.overrides[node]
        if node in self.written and node not in self.natural:
            return self.written[node]
        if dtype := self.coerced.pop(node, None):
            text = self.written[node] = self.as_dtype(
                node, dtype, self.coerced_like.get(node), strong=True
            )
            self.coerced[node] = dtype
            return text
        is_asked = node in self.natural and self.makes_any_dtype(node)
        text = self._expression(node) or self.splice(
            node, {child: self.code(child) for child in _operands(node)}
        )
        if not is_asked:
            self.written[node] = text
        return text

    def _expression(self, node: ast.AST) -> str | None:
        """None where only the node's parts may change."""
        if isinstance(node, ast.Call):
            return calls.call(self, node)
        if isinstance(node, ast.Lambda):
            with self.inside_lambda():
                return self.splice(node, {node.body: self.returned(node.body)})
        if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
            return self._comprehension(node)
        is_origin = node in self.draft.group
        if isinstance(node, _PASS_THROUGH) or not (is_origin or self.lifted(*_operands(node))):
            if isinstance(node, ast.IfExp | ast.BoolOp):
                with self.inside_lambda():
                    return self.splice(node, {child: self.code(child) for child in _operands(node)})
            if (
                isinstance(node, ast.Attribute)
                and self.lifted(node)
                and self.draft.hazards & {Hazard.STATE}
            ):
                return self._counter_read(node)
            return None
        match node:
            case ast.Attribute(value=owner):
                held = self.value(owner)
                is_field = isinstance(held, Seq) and node.attr in held.fields
                # A container's method has been judged with its call.
                is_called = (
                    isinstance(held, Seq | Dict)
                    and getattr(self.parent(node), "func", None) is node
                )
                return None if is_field or is_called else numpy_calls.attribute(self, node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp():
                return self._binary(node)
            case ast.UnaryOp(op=ast.Not()):
                return conditions.negation(self, node)
            case ast.UnaryOp():
                return arithmetic.unary(self, node)
            case ast.BoolOp():
                return conditions.boolean(self, node)
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]):
                return self._membership(node, container)
            case ast.Compare():
                return conditions.comparison(self, node)
            case ast.IfExp() if self.is_tensor(node.test):
                return (
                    conditions.conditional(self, node)
                    if is_origin or self.lifted(node.test) or self.traced_frames(node)
                    else None
                )
            case ast.IfExp() if not self.lifted(node.test):
                with self.inside_lambda():
                    return self.splice(node, {child: self.code(child) for child in _operands(node)})
            case ast.JoinedStr():
                return formatting.formatted(self, node)
            case ast.Starred(value=value) if isinstance(self.value(value), StaticShape):
                return "*" + sizes.listed_sizes(self, value)
            case ast.Starred(value=value):
                return "*" + self.fill("$x.y", x=self._unstacked(value, None))[:-2]
        raise self.refuse_use(node)

    def _counter_read(self, node: ast.Attribute) -> str | None:
        """A variable goes on changing, so a name that holds it needs its value now."""
        is_operand = isinstance(self.parent(node), ast.BinOp | ast.Compare | ast.Call | ast.UnaryOp)
        return None if is_operand else self.text(node) + ".read_value()"

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> str:
        is_ours = node in self.draft.group or self.lifted(
            *(part for c in node.generators for part in (c.iter, *c.ifs))
        )
        on_tensors = any(
            not columns.is_python(self, c.iter) or any(map(self.is_tensor, c.ifs))
            for c in node.generators
        )
        if is_ours and on_tensors:
            if isinstance(node, ast.SetComp | ast.DictComp):
                raise Refusal("a set or dict whose size depends on a tensor has no graph form")
            return comprehensions.list_expression(self, node)
        if any(self.lifted(test) for clause in node.generators for test in clause.ifs):
            raise self.refuse_use(node)
        with self.inside_lambda():
            return self.splice(node, {child: self.code(child) for child in _operands(node)})

    def _binary(self, node: ast.BinOp) -> str | None:
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Mod) and isinstance(left, Scalar) and left.type == "str":
            return formatting.formatted(self, node)
        if isinstance(self.value(node), Stack):
            return stacks.joined(self, node)
        if isinstance(self.value(node), Seq):
            return self._python_sequence(node)
        if (isinstance(left, Stack) and is_real(right)) or (
            isinstance(right, Stack) and is_real(left)
        ):
            return None
        return arithmetic.binary(self, node)

    def _python_sequence(self, node: ast.BinOp) -> str | None:
        """`a + b` and `a * n` on lists, which a tensor can be in, but cannot be the count of."""
        for side in (node.left, node.right):
            if self.is_tensor(side):
                raise self.refuse_use(node)
        return None

    def _membership(self, node: ast.Compare, container: ast.expr) -> str | None:
        held = self.value(container)
        if (
            isinstance(held, Tensor)
            and held.dtype == "string"
            and (held.role in STRING_ROLES or held.shape == ())
        ):
            return strings.substring_test(self, node)
        if isinstance(held, Dict) and not (
            self.lifted(node.left) or node in self.draft.group or self.is_tensor(node.left)
        ):
            return None
        return lookups.membership(self, node)

    def _subscript(self, node: ast.Subscript) -> str | None:
        owner, index = self.value(node.value), node.slice
        if one_part := numpy_calls.nonzero_axis(self, node) or strings.split_end(self, node):
            return one_part
        if isinstance(owner, StaticShape) and node in self.draft.group:
            return sizes.dimension(self, node)
        if isinstance(owner, Dict | Seq) and not (
            self.lifted(index) or self.is_tensor(index) or node in self.draft.group
        ):
            return strings.path_part(self, node)
        if isinstance(owner, Dict) or (isinstance(owner, Unknown) and node in self.draft.group):
            return lookups.mapping_item(self, node, node.value, index, None)
        if isinstance(owner, Seq) and not isinstance(index, ast.Slice):
            return lookups.sequence_item(self, node)
        if isinstance(owner, Stack):
            return self.splice(
                node, {node.value: self.code(node.value), index: indexing.basic_index(self, index)}
            )
        if not isinstance(owner, Tensor) or owner.role in (Role.NUMBER, Role.DIM):
            raise self.refuse_use(node)
        if owner.role in STRING_ROLES:
            return strings.subscript(self, node)
        if is_real(owner):
            return indexing.tensor_subscript(self, node)
        if self.lifted(node.value):
            return indexing.array_subscript(self, node, self.as_tensor(node.value))
        return lookups.sequence_item(self, node)

    def _unstacked(self, node: ast.expr, count: int | None) -> str:
        if not self.is_tensor(node):
            return self.code(node)
        length = shapes.size(self.tensor(node).shape, 0)
        if count is None and shapes.is_dynamic(length):
            raise Refusal(
                f"the length of {self.quoted(node)} is not static, so it cannot be spread"
            )
        if count is None and not shapes.is_fixed(length):
            self.risk(f"tf.unstack needs the length of {self.quoted(node)} to be static")
        return self.fill(
            "tf.unstack($x, $count)",
            x=self.code(node),
            count="" if count is None or length == count else str(count),
        )

    def returned(self, node: ast.expr) -> str:
        """TensorFlow converts what it calls a function for, and a Python caller does not."""
        if not self.lifted(node) or node in self.coerced:
            return self.code(node)
        frames = self.traced_frames(node)
        if declared := self._declared_dtypes(frames):
            return tf_calls.as_declared(self, node, declared)
        kinds = self.analysis.kinds_entering(frames)
        if TraceKind.DATASET_TEST in kinds:
            return conditions.truth(self, node)
        if TraceKind.DATASET_MAP in kinds and isinstance(self.value(node), Stack):
            self.doubt(
                "Dataset.map takes a list for a tuple of components, and a tensor for one component"
            )
        callers = (
            caller.facts.get(getattr(site, "func", site))
            for frame in frames
            for caller, site in self.analysis.callers[frame]
        )
        by_tensorflow = any(
            isinstance(callee, External) and callee.name.startswith("tf.") for callee in callers
        )
        if by_tensorflow or not kinds.isdisjoint(DATASET_TRACES):
            return tf_calls.converted(self, node)
        return self.code(node)

    def _declared_dtypes(self, frames: list[Frame]) -> list[DType | None]:
        """The `Tout` of the py_function that calls these frames, and that is about to go."""
        world = self.analysis.world
        for seen in world.escapes.sightings if world.what_if else ():
            if seen.result_types and world.supposes_gone(seen.site):
                if any((seen.call.node, frame) in seen.call.frame.callees for frame in frames):
                    return [
                        to_dtype(each) for each in parts(seen.result_types) or [seen.result_types]
                    ]
        return []

    # Statements

    def plan(self, scope: ast.AST, sites: list[ast.AST]) -> None:
        """Decide what changes at a distance: accumulators, and casts before branches and loops."""
        for site in sites:
            if self.scope_of(site) is scope:
                accumulators.prepare(self, site)
        replaced = {inner for loop in self.as_comprehension.values() for inner in ast.walk(loop)}
        for node in ast.walk(scope):
            if isinstance(node, ast.stmt) and node not in replaced and self.scope_of(node) is scope:
                if isinstance(node, ast.If) and self._is_graph_branch(node):
                    branching.prepare(self, node)
                elif isinstance(node, ast.For | ast.While) and loops.is_graph_loop(self, node):
                    loops.prepare(self, node)

    def _is_graph_branch(self, node: ast.If) -> bool:
        if not (self.is_tensor(node.test) and self.traced_frames(node)):
            return False
        has_appends = any(call in self.appends for call in ast.walk(node))
        merges_lifted = any(
            self.holds_lifted(side)
            for merge in self.merges(node).values()
            for side in merge
            if side
        )
        returns_lifted = any(
            self.holds_lifted(value) and guard
            for frame in self.traced_frames(node)
            for _, value, guard in frame.returns
        )
        return (
            node in self.draft.group
            or self.lifted(node.test)
            or has_appends
            or merges_lifted
            or returns_lifted
        )

    def statements(self, body: list[ast.stmt]) -> str:
        return self.assemble(
            self.source.span(body[0])[0], self.source.span(body[-1])[1], self.spans(body)
        )

    def spans(self, body: list[ast.stmt]) -> list[Span]:
        """The changed statements of a block."""
        spans, end = [], -1
        for node, following in zip(body, [*body[1:], None], strict=False):
            start = self.source.span(node)[0]
            if start < end:
                continue
            new = self._statement(node)
            end = self.source.span(self.absorbs.get(node, node))[1]
            if new != self.source.text[start:end]:
                if following and _SELF_ASSIGNMENT.fullmatch(new):
                    rest = self.source.text[end : self.source.span(following)[0]]
                    end, new = end + len(rest) - len(rest.lstrip(" \t\n;")), ""
                spans.append(
                    (start, end, self.keep_comments(node, self.source.text[start:end], new))
                )
        return spans

    def _statement(self, node: ast.stmt) -> str:
        is_elif = branching.is_elif(self, node)
        outer = self.near, self.prelude
        hoisted: list[str] = []
        self.near, self.prelude = (
            node,
            None
            if is_elif or (isinstance(node, ast.While) and self.has_autograph(node))
            else hoisted,
        )
        try:
            text = self._new_statement(node)
        finally:
            self.near, self.prelude = outer
        lines = [
            *self.before.get(node, ()),
            *hoisted,
            text,
            *self.after.get(self.absorbs.get(node, node), ()),
        ]
        if is_elif and not text.startswith("elif"):
            return (
                self.block("else:", lines, node)
                if node not in self.left_alone
                else self.lines(node, lines)
            )
        return self.lines(node, lines)

    def _new_statement(self, node: ast.stmt) -> str:
        if node in self.overrides:
            return self.overrides[node]
        if node in self.as_comprehension:
            return accumulators.as_comprehension(self, node)
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return self.compound(node, {})
            case ast.Return(value=ast.expr() as value):
                return self.splice(node, {value: self.returned(value)})
            case ast.Expr(value=ast.Call() as call) if call in self.appends:
                return accumulators.append(self, call)
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(value=owner, attr="append"), args=[_]) as call
            ) if (
                isinstance(self.value(owner), Stack)
                and self.lifted(owner)
                and self.traced_frames(node)
            ):
                return accumulators.append_to_stack(self, call)
            case ast.Assign() | ast.AnnAssign() if node.value:
                return self._assignment(node, node.value)
            case ast.AugAssign():
                return self._augmented(node)
            case ast.Assert() if (
                self.is_tensor(node.test)
                and self.traced_frames(node)
                and (node in self.draft.group or self.lifted(node.test))
            ):
                return messages.assert_statement(self, node)
            case ast.Raise():
                return self.text(node)
            case ast.If() if node in self.left_alone and self.is_tensor(node.test):
                return self.compound(node, {node.test: conditions.truth(self, node.test)})
            case ast.If() if self._is_graph_branch(node):
                return branching.if_statement(self, node)
            case ast.For() | ast.While() if loops.is_graph_loop(self, node):
                return loops.loop_statement(self, node)
            case ast.With(items=[item], body=[only]) if self.lifted(item.context_expr):
                return self.nested([only], node)  # the file is read by an op now
        for part in _operands(node):
            is_container = isinstance(self.value(part), Seq | Dict)
            if (
                self.lifted(part)
                and isinstance(node, ast.With | ast.Match | ast.If | ast.While | ast.For)
                and not is_container
            ) and (self.traced_frames(node) or not self.is_tensor(part)):
                raise self.refuse_use(part)
        return self.compound(node, {part: self.code(part) for part in _operands(node)})

    def compound(self, node: ast.stmt, header: Mapping[ast.AST, str]) -> str:
        owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        blocks = [
            getattr(owner, field, [])
            for owner in owners
            for field in ("body", "orelse", "finalbody")
        ]
        return self.splice(
            node, header, [span for block in blocks for span in self._block_spans(block, node)]
        )

    def _block_spans(self, block: list[ast.stmt], owner: ast.stmt) -> list[Span]:
        if isinstance(owner, ast.FunctionDef) and block:
            return function_spans(self, owner, self.spans(block))
        return self.spans(block)

    def _assignment(self, node: ast.Assign | ast.AnnAssign, value: ast.expr) -> str:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=items)) if any(
                item in self.overrides for item in items
            ):
                if len(names) == len(items) and not self.mentions(items, stored_names(names)):
                    pairs = zip(names, items, strict=True)  # too long for one line now
                    return self.lines(
                        node, [f"{self.text(name)} = {self.code(item)}" for name, item in pairs]
                    )
        changes: dict[ast.AST, str] = {}
        for target in targets:
            if isinstance(target, ast.Subscript) and self._stores_in_array(target, value):
                if len(targets) > 1 or not isinstance(node, ast.Assign):
                    raise self.refuse_use(node)
                return assignment.store(self, node, target)
            if isinstance(target, ast.Tuple | ast.List) and isinstance(node, ast.Assign):
                if isinstance(self.value(value), StaticShape) and any(
                    name in self.draft.group for name in target.elts
                ):
                    return sizes.unpacked_dimensions(self, node, target)
                if self.lifted(value) or target in self.draft.group:
                    is_starred = any(isinstance(name, ast.Starred) for name in target.elts)
                    changes[value] = self._unstacked(
                        value, None if is_starred else len(target.elts)
                    )
            self._check_target(target)
            if isinstance(target, ast.Subscript | ast.Attribute):
                changes |= {part: self.code(part) for part in _operands(target)}
        return self.splice(node, {value: self.code(value), **changes})

    def _stores_in_array(self, target: ast.Subscript, value: ast.expr) -> bool:
        if target in self.draft.group or self.lifted(target.slice):
            return True
        return (
            isinstance(self.value(target.value), Tensor | Stack)
            and self.lifted(target.value, value)
        ) or self._is_lifted_by_guard(target)

    def _is_lifted_by_guard(self, target: ast.Subscript) -> bool:
        name = target.value
        later = (
            [use for use in self.flow(target).loads(name.id) if use.lineno > target.lineno]
            if isinstance(name, ast.Name)
            else []
        )
        return isinstance(self.value(name), Tensor) and any(
            target in self.value(use).origins and self.lifted(use) for use in later
        )

    def _check_target(self, target: ast.expr) -> None:
        for part in ast.walk(target):
            if not isinstance(getattr(part, "ctx", None), ast.Store) or not self.lifted(part):
                continue
            if isinstance(part, ast.Subscript) and isinstance(self.value(part.value), Dict | Seq):
                continue
            declared = isinstance(part, ast.Name) and any(
                part.id in frame.outer_names for frame in self.frames(part)
            )
            if (isinstance(part, ast.Attribute | ast.Subscript) or declared) and self.traced_frames(
                part
            ):
                raise Refusal(
                    f"the value is kept in {self.quoted(part)}, where a symbolic tensor would outlive its trace"
                )
            if (
                isinstance(part, ast.Tuple | ast.List)
                and part is not target
                and isinstance(self.value(part), Tensor | Stack)
            ):
                raise self.refuse_use(part)

    def _augmented(self, node: ast.AugAssign) -> str:
        target = node.target
        if isinstance(target, ast.Subscript) and (
            (
                self._stores_in_array(target, node.value)
                and not isinstance(self.value(target.value), Dict | Seq)
            )
            or target in self.draft.group
        ):
            return assignment.store(self, node, target)
        if not (node in self.draft.group or self.lifted(node, node.value)) or (
            isinstance(self.value(node), Seq) and not self.is_tensor(node.value)
        ):
            return self.splice(node, {node.value: self.code(node.value)})
        self._check_target(target)
        if isinstance(self.value(node), Stack):
            return stacks.extended(self, node)
        # The statement stands for what the target held before it.
        self.overrides[node] = self.text(target)
        try:
            left, right, dtype = arithmetic.operands(self, node.op, node, node.value, node)
        finally:
            del self.overrides[node]
        before = self.value(node)
        if has_role(before, Role.ARRAY) and self.rank(node) != 0:
            assignment.check_owned(self, node, target, before)
            if dtype != before.dtype:  # in place, an array keeps its dtype
                left, right = self.text(target), self.as_dtype(node.value, before.dtype)
        if (
            left == self.text(target)
            and not (
                isinstance(before, Tensor) and before.sometimes_python and before.role is Role.ARRAY
            )
            and not (has_role(before, Role.ARRAY) and not self.lifted(node))
        ):
            return self.splice(node, {node.value: right})
        return self.fill(
            f"{self.text(target)} = $x {arithmetic.SYMBOLS[type(node.op)]} $y", x=left, y=right
        )


def _operands(node: ast.AST) -> list[ast.expr]:
    """The expressions that a node reads, looking through the nodes that are not expressions."""
    found: list[ast.expr] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword | ast.comprehension | ast.withitem | ast.FormattedValue):
            found += _operands(child)
        elif isinstance(child, ast.expr) and not isinstance(getattr(child, "ctx", None), ast.Store):
            found += (
                []
                if isinstance(node, ast.JoinedStr) or child is getattr(node, "format_spec", None)
                else [child]
            )
    return found
