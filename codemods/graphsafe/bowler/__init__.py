"""All that uses Bowler. Only `Query` is public; docs/review.md describes it."""

from graphsafe.bowler.query import Query

__all__ = ["Query"]
