"""Siemens S7 controllers, by absolute address."""
