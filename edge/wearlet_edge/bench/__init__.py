"""`wearlet bench`: latency, cost and energy on the board itself. See docs/bench.md."""
