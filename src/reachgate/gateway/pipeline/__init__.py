"""The steps of a call. Start at `pipeline.Pipeline.call`."""
