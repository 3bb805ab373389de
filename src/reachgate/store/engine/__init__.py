"""Running transactions: connections, locks, the write queue and the two SQL dialects."""
