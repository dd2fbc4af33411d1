"""The built-in classifiers. Each predicts probabilities, with a trailing class axis."""
