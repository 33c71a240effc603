"""What runs a conversation. Start with `driver.py`, then `pilot.py` and `journal.py`."""
