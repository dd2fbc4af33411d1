"""Export of a saved model in XGBoost's native format."""
