"""The blocking faces of the async classes."""
