"""Reading a log after the fact: any moment of it, its story, and a re-run with today's agent."""
