"""The engine's process: its routes, who may call them, and how it is put together."""
