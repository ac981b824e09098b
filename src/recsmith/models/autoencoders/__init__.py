"""Networks that reconstruct a user's history."""
