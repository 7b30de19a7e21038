"""The client API, and the rules that are applied inside a transaction."""
