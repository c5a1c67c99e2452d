"""HTTP, both ways: requests that we send, and webhooks that we serve."""
