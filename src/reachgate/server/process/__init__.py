"""The server's processes: listening, workers, logs and telemetry."""
