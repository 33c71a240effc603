"""Between blocking and async code: background loops, and where users' functions are called."""
