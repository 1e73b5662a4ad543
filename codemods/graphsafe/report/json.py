"""Results for a program to read."""

import json
from dataclasses import fields
from typing import Any


def fields_of(record: Any) -> dict[str, Any]:
    """Only a place in a notebook has a `cell`."""
    values = ((field.name, getattr(record, field.name)) for field in fields(record))
    return {name: value for name, value in values if name != "cell" or value is not None}


def as_json(content: object) -> str:
    return json.dumps(content, indent=2, default=fields_of) + "\n"
