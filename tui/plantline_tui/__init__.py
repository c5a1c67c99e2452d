"""The console and the commands."""
