"""What the engine's state means to an operator."""
