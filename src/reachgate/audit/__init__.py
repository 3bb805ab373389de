"""Reading the trace: verification, replays, usage and retention."""
