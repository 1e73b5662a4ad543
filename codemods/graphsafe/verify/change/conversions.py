"""See through the conversions that an eager caller needs when a result becomes a tensor."""

import ast
import copy
from typing import Any


def without_conversions(node: ast.AST) -> Any:
    return _Stripper().visit(copy.deepcopy(node))


class _Stripper(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        node = self.generic_visit(node)
        match node:
            case ast.Assign([target], value) if ast.unparse(target) == ast.unparse(value):
                return ast.Pass()  # it was `loss = float(loss)`
            case ast.Call(ast.Attribute(value, "numpy" | "tolist" | "item" | "decode"), [], []):
                return value
            case ast.Call(ast.Name("float" | "int" | "bool" | "tuple" | "list"), [value], []):
                return value
            case ast.Call(
                ast.Attribute(attr="constant" | "convert_to_tensor" | "unstack"), [value, *_]
            ):
                return value
            case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if (
                not loop.ifs and ast.unparse(item) == ast.unparse(loop.target)
            ):
                return loop.iter
            case ast.DictComp(
                key, item, [ast.comprehension(target, ast.Call(ast.Attribute(value, "items")), [])]
            ) if ast.unparse(target) == ast.unparse(ast.Tuple([key, item], ast.Load())):
                return value
        return node
