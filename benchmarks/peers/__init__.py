"""The same jobs in other libraries. The peer's interpreter needs nothing of kerasrepr."""
