"""Real servers, and ways to break the link to them, for the tests."""
