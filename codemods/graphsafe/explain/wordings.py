"""The errors of earlier releases, put in the words that the rules' pages list."""

import re

_EARLIER = {
    r"iterating over (a )?tf\.Tensor is not allowed|Tensor'? objects? (is|are) (not|only) iterable":
        "Iterating over a symbolic tf.Tensor is not allowed",
    r"using a tf\.Tensor as a Python bool is not allowed":
        "Using a symbolic tf.Tensor as a Python bool is not allowed",
    r"Failed to convert (object of type|elements of) .{0,120}?Dataset":
        "Attempt to convert a value Dataset",
    r"Failed to convert object of type .{0,30} to Tensor\. Contents:":
        "Failed to convert elements of",
    r"Cannot convert a symbolic Tensor": "Cannot convert a symbolic tf.Tensor",
    r"Variable is unhashable|unhashable type: '\w*Tensor'": "Tensor is unhashable",
    r"len is not well defined for symbolic Tensors": "len is not well defined for a symbolic Tensor",
    r"a number, not 'Tensor'": "a number, not 'SymbolicTensor'",
    r"in the TRUE branch, but dtype=(\S+) in the FALSE branch":
        r"in the main branch, but dtype \1 in the else branch",
    r"cannot be accessed here: it is defined in another|is being passed a \"?Graph\"? tensor":
        "is out of scope and cannot be used here",
    r"__index__ returned non-int \(type NoneType\)":
        "'NoneType' object cannot be interpreted as an integer",
}  # fmt: skip


def says(traceback: str, errors: dict[str, tuple[str, ...]]) -> list[str]:
    """The names whose errors it holds. Backticks count for nothing, since Markdown eats them."""
    flat = pasted = " ".join(traceback.replace("`", "").split())
    for earlier, current in _EARLIER.items():
        flat = re.sub(earlier, current, flat, flags=re.I)
    return [
        name
        for name, patterns in errors.items()
        if any(re.search(pattern.replace("`", ""), flat, re.I) for pattern in patterns)
        and (flat == pasted or not name.startswith("keras3"))  # which no earlier release had
    ]
