"""Files and frames in: source -> table -> column roles -> events."""
