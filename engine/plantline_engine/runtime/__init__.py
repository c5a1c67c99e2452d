"""Intake, queue, executor, delivery and controls. It knows no protocol by name."""
