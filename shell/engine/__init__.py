"""The effects around the core: the log client, the driver, and what it starts. No rule is here."""
