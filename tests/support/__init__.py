"""Data sets, reference solutions and assertions shared by the tests."""
