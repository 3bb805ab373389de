"""Message formats of model providers and chat services. These functions do no I/O."""
