"""Matrix factorisation without gradients."""
