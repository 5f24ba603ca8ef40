"""The peers, each run as a process of its own."""
