"""From a table of items or users to numbers, in a way that is saved with a model."""
