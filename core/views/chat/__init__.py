"""A conversation as people see it in a chat: its items, and who may see and do what."""
