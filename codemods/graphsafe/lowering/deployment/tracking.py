"""Make a saved object hold what its functions use."""

from __future__ import annotations

import ast

from graphsafe.analysis.deployment.saved import is_table, is_trackable
from graphsafe.analysis.deployment.xla import argument
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.values import Class, Instance, Value
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word, names_in, walk_scope
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.state.sources import Place, stores_of
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.translate import Translator

_OF_MODULES = frozenset({
    "name", "name_scope", "variables", "trainable_variables", "non_trainable_variables",
    "submodules", "__slots__", "__setattr__", "__getattr__", "__eq__",
})  # fmt: skip


def track(w: Writer, event: Event) -> None:
    (holder, saved), read = event.values, Place(event.frame, event.node)
    assert event.witness is not None
    if not is_table(holder):
        reason = (
            "the saved object would list those variables as its own, to train and to checkpoint"
        )
        w.doubt(Cause.CALLERS_UNSEEN, reason)
    if isinstance(holder, Instance) and holder.cls and not is_trackable(holder):
        _make_module(w, holder.cls)
        return
    receiver = next(iter(read.frame.facts.values()), None)
    owner = read.frame.function.owner if read.frame.function else None
    if owner and isinstance(receiver, Instance) and is_trackable(receiver):
        if _keep_in_constructor(w, owner, read):
            return
    _keep_before_saving(w, Place(*event.witness[::-1]), read, holder, saved)


def _constructor(cls: Class) -> ast.FunctionDef | None:
    methods = (each for each in cls.node.body if isinstance(each, ast.FunctionDef))
    return next((method for method in methods if method.name == "__init__"), None)


def _attribute_for(w: Writer, read: Place) -> str:
    """One that no object of the file has. A Keras layer has many names of its own."""
    word = last_word(read.node).lower().strip("_")
    taken = {node.attr for node in ast.walk(w.module.tree) if isinstance(node, ast.Attribute)}
    taken |= {node.name for node in ast.walk(w.module.tree) if isinstance(node, ast.FunctionDef)}
    taken |= {*_OF_MODULES, "weights", "layers", "metrics", "losses", "optimizer", "signatures"}
    name = next((n for n in (word, f"tracked_{word}") if n not in taken), "")
    if not name:
        raise w.refusal(Cause.NOT_AT_HAND, "keep it in an attribute of the saved object")
    return name


def _keep_in_constructor(w: Writer, cls: Class, read: Place) -> bool:
    """For what is there before any object is: a global above the class, or a class attribute."""
    init = _constructor(cls)
    if init is None or not w.style.has_line_alone(init.body[-1]):
        return False
    receiver, [root] = parameters_of(init)[0].arg, names_in([read.node])[:1]
    is_of_class = isinstance(read.node, ast.Attribute) and read.node.attr in cls.frame.env
    stores = stores_of(read.at(root))
    is_global = len(stores) == 1 and isinstance(stores[0].frame.node, ast.Module)
    is_early = is_global and vars(stores[0].node)["lineno"] < cls.node.lineno
    flow = w.index.flow(init)
    is_hidden = root.id in flow.parameters or bool(flow.stores(root.id))
    is_at_hand = (is_of_class and root.id == receiver) or (
        (is_early or is_of_class) and not is_hidden and root.id not in w.module.rebound_names
    )
    if not is_at_hand or any(isinstance(node, ast.Return) for node in walk_scope(init.body)):
        return False
    last = init.body[-1]
    end = w.source.text.index("\n", w.source.span(last)[1])
    line = f"{receiver}.{_attribute_for(w, read)} = {w.text(read.node)}"
    w.edit.add(end, end, f"\n{w.edit.indent(last)}{line}")
    return True


def _keep_before_saving(w: Writer, save: Place, read: Place, holder: Value, saved: Value) -> None:
    w = Translator(w.draft, save.frame.module, save.frame.module.statement_of(save.node))
    statement = w.module.statement_of(save.node)
    is_plain = save.callee == "tf.saved_model.save"
    given = argument(save, "0:obj") if is_plain else None
    subject = given.node if given else getattr(getattr(save.node, "func", None), "value", None)
    [root] = names_in([read.node])[:1]
    home = save.frame.home_of(root.id)
    is_same = home is not None and home is read.frame.home_of(root.id)
    is_archive = getattr(saved, "external", "") == "keras.export.ExportArchive"
    if not (
        is_same
        and isinstance(subject, ast.Name | ast.Attribute)
        and w.style.has_line_alone(statement)
    ):
        raise w.refusal(Cause.NOT_AT_HAND, "keep it in an attribute of the saved object")
    if not is_plain and not is_archive and w.analysis.world.keras == 2:
        raise w.refusal(Cause.NOT_AT_HAND, "Keras 2 exports no table; use tf.saved_model.save")
    text, owner = ast.unparse(read.node), w.text(subject)
    line = f"{owner}.track({text})" if is_archive else f"{owner}.{_attribute_for(w, read)} = {text}"
    if keras.kind_of(saved) and keras.kind_of(holder):
        w.doubt(Cause.TYPE_CHANGES, "the model gains a layer, which its weight files then hold")
    start = w.source.span(statement)[0]
    w.edit.add(start, start, f"{line}\n{w.edit.indent(statement)}")


def _make_module(w: Writer, cls: Class) -> None:
    node, init = cls.node, _constructor(cls)
    w = Translator(w.draft, cls.frame.module, node)
    words = {
        getattr(n, "attr", "")
        for n in ast.walk(node)
        if isinstance(getattr(n, "ctx", 0), ast.Store)
    }
    words |= set(cls.frame.env)
    header = w.source.lines[node.lineno - 1]
    is_simple = not (node.bases or node.keywords or node.decorator_list or words & _OF_MODULES)
    if not is_simple or init is None or f"class {node.name}:" not in header:
        raise w.refusal(Cause.NOT_AT_HAND, f"derive `{node.name}` from tf.Module")
    end = w.source.span(node)[0] + len(f"class {node.name}")
    w.edit.add(end, end, w.fill("(tf.Module)"))
    first = init.body[min(ast.get_docstring(init) is not None, len(init.body) - 1)]
    start = w.source.span(first)[0]
    w.edit.add(start, start, f"super().__init__()\n{w.edit.indent(first)}")
