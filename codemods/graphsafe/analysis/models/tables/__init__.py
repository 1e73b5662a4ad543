"""pandas and Hugging Face tables. Their `map` and `filter` run eagerly."""

from graphsafe.analysis.models.tables.hugging_face import TABLE, load, table_method
from graphsafe.analysis.models.tables.pandas import (
    pandas_function,
    pandas_method,
    pandas_values,
    split_frame,
)

__all__ = [
    "TABLE",
    "load",
    "pandas_function",
    "pandas_method",
    "pandas_values",
    "split_frame",
    "table_method",
]
