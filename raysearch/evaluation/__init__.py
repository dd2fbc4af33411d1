"""Model evaluation: metrics, ensembles, prediction intervals, cost control and paired tests."""
