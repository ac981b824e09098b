"""PyTorch: the one trainer and the parts that networks are made of. Needs the `deep` extra."""
