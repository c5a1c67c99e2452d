"""Editing without a screen: drafts and their edits, and the forms that schemas describe."""
