"""The writer that can rewrite any code, as the lower rooms ask of it."""

from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift import expressions, statements


class Translator(Writer):
    code = expressions.code
    returned = expressions.returned
    compound = statements.compound
    statements = statements.block
