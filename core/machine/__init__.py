"""The rules: how each event changes the state, and what should happen next."""
