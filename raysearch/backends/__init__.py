"""Where tasks run: in the driver, in threads, in processes, on Ray Tune or on a virtual clock."""
