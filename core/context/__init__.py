"""What a model is sent: the history, the request, and how they are kept short."""
