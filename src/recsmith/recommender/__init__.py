"""A fitted model with all that it needs to answer in the user's own IDs."""

from recsmith.recommender.recommender import Recommender, load

__all__ = ["Recommender", "load"]
