"""Modbus over TCP and serial lines."""
