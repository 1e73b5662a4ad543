"""Lookups by a tensor: a hash table where one can work, and comparison or gather elsewhere."""

from graphsafe.lowering.values.lookups.mappings import mapping_item
from graphsafe.lowering.values.lookups.searches import membership, position
from graphsafe.lowering.values.lookups.sequences import sequence_item, switch

__all__ = ["mapping_item", "membership", "position", "sequence_item", "switch"]
