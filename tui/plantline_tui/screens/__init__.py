"""The console's screens. Each module here is imported at start, and adds its tab or actions."""
