"""The scripted model and the tour. The tests use the same model and sandbox."""
