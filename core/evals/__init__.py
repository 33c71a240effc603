"""The pure part of evals: what scores come to, and which steps of a log a backtest asks again."""
