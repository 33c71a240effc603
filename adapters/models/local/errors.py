class Unavailable(Exception):
    """The local model cannot be used. The message is one line that tells the user why."""
