"""The search algorithms behind the interfaces of Ray Tune and scikit-learn."""
