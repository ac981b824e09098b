"""Evaluating, tuning and comparing models."""
