"""What every layer above shares: formulas, ranking, argument checks and the result types."""
