"""The two-tower network: its towers, sequence encoders and objectives."""
