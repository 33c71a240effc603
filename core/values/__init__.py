"""The frozen values that everything else is made of: messages, events, commands and config."""
