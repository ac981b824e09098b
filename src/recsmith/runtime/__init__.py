"""How a job runs: its options, threads, memory and progress."""
