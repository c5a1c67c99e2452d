"""The pipeline engine, and the client that talks to it."""
