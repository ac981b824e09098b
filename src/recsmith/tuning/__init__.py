"""The search for settings: spaces, trials, and the schedule that shares out a budget."""
