"""The search for settings: spaces, trials, and the scheduler that shares out a budget."""
