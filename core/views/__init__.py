"""What is read from a state or a log: replies, progress, analytics and replays."""
