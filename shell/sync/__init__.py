"""The blocking faces of the async classes, and the threads and loops behind them."""
