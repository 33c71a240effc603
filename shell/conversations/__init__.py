"""`Conversation` and `AsyncConversation`."""
