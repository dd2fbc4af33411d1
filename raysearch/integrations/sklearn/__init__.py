"""`SwarmSearchCV`, a scikit-learn search."""
