"""The guard: it holds an allowed call for approval when untrusted text may have caused it."""
