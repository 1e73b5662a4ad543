"""str methods, slices, os.path and open() on string tensors."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Role, Seq, Stack, Tensor, is_none, known, parts
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import patterns
from graphsafe.lowering.core.casts import cast, spell
from graphsafe.lowering.core.syntax import has_starred, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.conditions import negated
from graphsafe.lowering.values.formatting import as_text

_CLASSES = {
    "isdigit": r"\p{Nd}+",
    "isdecimal": r"\p{Nd}+",
    "isalpha": r"\pL+",
    "isalnum": r"[\pL\pN]+",
    "isspace": r"\s+",
}
_REPLACE = "tf.strings.regex_replace"


def _escaped(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _constant(w: Writer, node: ast.expr) -> str | None:
    """A string that is written out, and so cannot differ between callers."""
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, bytes) and value.isascii():
        return value.decode("ascii")
    return value if isinstance(value, str) else None


def pattern(w: Writer, node: ast.expr, prefix: str = "", suffix: str = "") -> str:
    """Code for a regular expression that matches the text, or any of a tuple of texts."""
    options = node.elts if isinstance(node, ast.Tuple) else [node]
    texts = [_constant(w, option) for option in options]
    if None not in texts:
        body = "|".join(_escaped(text or "") for text in texts)
        return w.literal(prefix + (f"({body})" if len(texts) > 1 else body) + suffix)
    value = w.value(node)
    if w.is_tensor(node) or any(
        getattr(part, "type", "") != "str" for part in parts(value) or [value]
    ):
        raise w.refusal(Cause.NEEDS_VALUE, f"{w.quoted(node)} is not known to be a Python str")
    code = w.call(f"{w.names.library('re')}.escape", w.code(node))
    if isinstance(value, Seq):
        code = w.fill(f'"|".join(map({w.names.library("re")}.escape, $x))', x=w.code(node))
        prefix, suffix = prefix + "(", ")" + suffix
    return " + ".join(
        [w.literal(prefix)] * bool(prefix) + [code] + [w.literal(suffix)] * bool(suffix)
    )


def _role(w: Writer, node: ast.expr) -> Role:
    value = w.value(node)
    return value.role if isinstance(value, Tensor) else Role.TEXT


def _worked_eagerly(w: Writer, node: ast.expr) -> bool:
    """String code on a tensor always raised, so only code after `.numpy()` or an escape has a result."""
    return w.analysis.world.what_if is not None or any(
        getattr(getattr(origin, "func", None), "attr", "") == "numpy"
        for origin in w.value(node).origins
    )


def _note_rare_characters(w: Writer, receiver: ast.expr, what: str) -> None:
    if _role(w, receiver) is Role.TEXT and _worked_eagerly(w, receiver):
        w.doubt(Cause.TEXT_DIFFERS, f"tf.strings and Python differ on {what}")


def method(w: Writer, call: ast.Call, receiver: ast.expr, name: str) -> str:
    args = call.args
    if name == "join" and len(args) == 1 and not w.is_tensor(receiver):
        function = "reduce_join" if w.is_tensor(args[0]) else "join"
        return w.fill(
            f"tf.strings.{function}($x, separator=$sep)", x=w.code(args[0]), sep=w.code(receiver)
        )
    if not w.is_tensor(receiver) or (call.keywords and name not in ("decode", "encode", "split")):
        raise w.refuse_use(call)
    x = w.code(receiver)

    def replaced(regex: str, replacement: str = "") -> str:
        return w.call(_REPLACE, x, regex, replacement or w.literal(""))

    def matches(regex: str) -> str:
        return w.call("tf.strings.regex_full_match", x, regex)

    match name, args:
        case "decode" | "encode", _:
            return decoded(w, receiver, w.arguments(call, ["encoding", "errors"]).get("encoding"))
        case "zfill", [width] if not w.is_tensor(width):
            w.doubt(
                Cause.TEXT_DIFFERS,
                "zfill puts its zeros after a sign, and the fix puts them before it",
            )
            digits = w.reusable(x, "digits")
            return w.fill(
                'tf.strings.substr("0" * $n, 0, tf.maximum($n - tf.strings.length($x), 0)) + $x',
                x=digits,
                n=w.code(width),
            )
        case "lower" | "upper", []:
            _note_rare_characters(w, receiver, "the case of a few letters")
            encoding_text = (
                "" if _role(w, receiver) is Role.BYTES else "encoding=" + w.literal("utf-8")
            )
            return w.call(f"tf.strings.{name}", x, encoding_text)
        case "strip" | "lstrip" | "rstrip", []:
            _note_rare_characters(w, receiver, "non-ASCII white space")
            if name == "strip":
                return w.call("tf.strings.strip", x)
            return replaced(w.literal(r"^[\s\v]+" if name == "lstrip" else r"[\s\v]+$"))
        case "strip" | "lstrip" | "rstrip", [characters] if text := _constant(w, characters):
            run = "[" + re.sub(r"[\\\]\[^-]", r"\\\g<0>", text) + "]+"
            ends = [f"^{run}"] * (name != "rstrip") + [f"{run}$"] * (name != "lstrip")
            return replaced(w.literal("|".join(ends)))
        case "replace", [old, new] if _constant(w, old) != "" and not w.is_tensor(new):
            text = _constant(w, new)
            doubled = (
                w.literal(text.replace("\\", "\\\\"))
                if text is not None
                else w.code(new) + ".replace({}, {})".format(w.literal("\\"), w.literal("\\\\"))
            )
            return replaced(pattern(w, old), doubled)
        case "removeprefix", [prefix]:
            return replaced(pattern(w, prefix, prefix="^"))
        case "removesuffix", [suffix]:
            return replaced(pattern(w, suffix, suffix="$"))
        case "startswith", [prefix]:
            return matches(pattern(w, prefix, "(?s)", ".*"))
        case "endswith", [suffix]:
            return matches(pattern(w, suffix, "(?s).*"))
        case "count", [needle] if _constant(w, needle):
            count = w.fill("tf.size(tf.strings.split($x, $sep)) - 1", x=x, sep=w.code(needle))
            return cast(w, count, "int32", w.dtype_of(call))
        case "split", _:
            given = w.arguments(call, ["sep", "maxsplit"])
            if "sep" not in given or is_none(w.value(given["sep"])):
                _note_rare_characters(w, receiver, "non-ASCII white space")
            options = ", ".join(
                w.code(a) if a in args else f"{key}={w.code(a)}" for key, a in given.items()
            )
            return w.fill("tf.strings.split($x, $options)", x=x, options=options)
        case "rsplit", [separator, most] if _cuts_alike(w, separator) and w.is_index(most):
            return w.call(w.names.helper("_rsplit"), x, w.code(separator), w.code(most))
        case "partition", [separator] if _constant(w, separator):
            return w.call(w.names.helper("_partition"), x, w.code(separator))
        case _, [] if name in _CLASSES:
            _note_rare_characters(w, receiver, "a few non-ASCII characters")
            return matches(w.literal(_CLASSES[name]))
    raise w.refuse_use(call)


def _cuts_alike(w: Writer, separator: ast.expr) -> bool:
    """A separator that cannot overlap itself is found in the same places from either end."""
    text = _constant(w, separator) or ""
    return bool(text) and not any(text.endswith(text[:size]) for size in range(1, len(text)))


def substitution(w: Writer, call: ast.Call) -> str:
    old, new, subject = call.args
    regex = w.constant(old)
    if not patterns.can_substitute(regex, w.constant(new)):
        raise w.refuse_use(call)
    if texts := patterns.difference(regex):
        w.doubt(Cause.TEXT_DIFFERS, f"tf.strings and Python's `re` differ on {texts}")
    return w.call(_REPLACE, w.code(subject), w.code(old), w.code(new))


def decoded(w: Writer, node: ast.expr, encoding: ast.expr | None) -> str:
    if encoding and not _is_utf8(w, encoding):
        raise w.refusal(Cause.NO_GRAPH_FORM, "tf.strings works on UTF-8 only")
    return w.code(node)


def _is_utf8(w: Writer, encoding: ast.expr) -> bool:
    return str(known(w.value(encoding), "?")).lower().replace("-", "") in ("utf8", "ascii")


def split_end(w: Writer, node: ast.Subscript) -> str | None:
    """`text.rsplit(separator, 1)[0]` and `[-1]`."""
    match node.value:
        case ast.Call(
            func=ast.Attribute(value=text, attr="rsplit"), args=[separator, ast.Constant(value=1)]
        ):
            index = w.constant(node.slice)
            if index in (0, -1) and w.is_tensor(text):
                old = pattern(w, separator, "(?s)^(.*)", "(.*)$")
                return w.call(_REPLACE, w.code(text), old, w.literal(r"\2" if index else r"\1"))
    return None


def substring_test(w: Writer, node: ast.Compare) -> str:
    regex = pattern(w, node.left, "(?s).*", ".*")
    test = w.call("tf.strings.regex_full_match", w.code(node.comparators[0]), regex)
    return negated(w, node, test) if isinstance(node.ops[0], ast.NotIn) else test


def length(w: Writer, node: ast.expr) -> str:
    unit = "" if _role(w, node) is Role.BYTES else "unit=" + w.literal("UTF8_CHAR")
    return w.call("tf.strings.length", w.code(node), unit)


def subscript(w: Writer, node: ast.Subscript) -> str:
    """Index or slice the characters, which gives Python's answers at every edge."""
    is_slice = isinstance(node.slice, ast.Slice)
    if _role(w, node.value) is Role.BYTES:
        if not is_slice:
            raise w.refuse_use(node)
        characters = w.call("tf.strings.bytes_split", w.code(node.value))
    else:
        characters = w.fill('tf.strings.unicode_split($x, "UTF-8")', x=w.code(node.value))
    picked = w.subscript(characters, w.code(node.slice))
    return w.call("tf.strings.reduce_join", picked) if is_slice else picked


def path_function(w: Writer, call: ast.Call, name: str) -> str:
    if call.keywords or has_starred(call.args) or any(w.holds(a, Stack) for a in call.args):
        raise w.refuse_use(call)
    if name == "os.path.join":
        items = [w.code(a) if w.is_tensor(a) else as_text(w, a) for a in call.args]
        if w.is_tensor(call.args[0]):  # it may be empty, as a dirname is
            return w.call(w.names.helper("_join_path"), *items)
        if any(_worked_eagerly(w, argument) for argument in call.args[1:]):
            w.doubt(
                Cause.TEXT_DIFFERS,
                "os.path.join restarts at an absolute part, and a plain join does not",
            )
        first = call.args[0]
        head = _constant(w, first) if isinstance(first, ast.Constant) else w.constant(first)
        joined = w.fill('tf.strings.join($items, "/")', items=f"[{', '.join(items)}]")
        is_clean = isinstance(head, str) and head and not head.endswith("/") and len(items) == 2
        return joined if is_clean else w.fill('tf.strings.regex_replace($x, "//+", "/")', x=joined)
    path = w.code(call.args[0])
    if name == "os.path.splitext":
        return w.call(w.names.helper("_splitext"), path)
    if name == "os.path.split":
        path = w.reusable(path, "file_path")
        return f"({_half(w, path, 0)}, {_half(w, path, 1)})"
    return _half(w, path, int(name == "os.path.basename"))


def _half(w: Writer, path: str, index: int) -> str:
    if index % 2:
        return w.fill('tf.strings.split($x, "/")[-1]', x=path)
    return w.call(w.names.helper("_dirname"), path)


def path_part(w: Writer, node: ast.Subscript) -> str | None:
    """`os.path.split(path)[0]`, without the half that is not used."""
    path, index = sole_argument(w, node.value, "os.path.split"), w.constant(node.slice)
    if path is None or not w.is_tensor(path) or index not in (0, 1, -1, -2):
        return None
    return _half(w, w.code(path), index)


def read_file(w: Writer, opening: ast.expr) -> str:
    """The contents of `open(path)`."""
    if not isinstance(opening, ast.Call) or w.callee(opening) != "builtins.open":
        raise w.refuse_use(opening)
    given = w.arguments(opening, ["file", "mode"])
    mode = known(w.value(given["mode"]), "?") if "mode" in given else "r"
    if mode not in ("r", "rb", "rt") or (
        "encoding" in given and not _is_utf8(w, given["encoding"])
    ):
        raise w.refuse_use(opening)
    if mode != "rb" and _worked_eagerly(w, given["file"]):
        w.doubt(Cause.TEXT_DIFFERS, "tf.io.read_file does not translate line endings")
    return w.call("tf.io.read_file", w.code(given["file"]))


def to_number(w: Writer, text: str, dtype: DType) -> str:
    w.doubt(
        Cause.TEXT_DIFFERS,
        "tf.strings.to_number rejects some texts that Python reads, such as 1_000",
    )
    return w.call("tf.strings.to_number", text, "" if dtype == "float32" else spell(w, dtype))
