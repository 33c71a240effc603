"""What should happen next. `decider.py` asks these, and they know nothing but the state."""
