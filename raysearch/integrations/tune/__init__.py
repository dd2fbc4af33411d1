"""The public Searchers, Trainables and callback for Ray Tune."""
