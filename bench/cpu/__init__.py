"""The rows that `scripts/bench` times on a CPU."""
