"""Judging lists against what users went on to like."""
