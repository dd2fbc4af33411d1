"""The Ray Tune backend. `backend`, `connection` and `embedded` import Ray only when it starts."""
