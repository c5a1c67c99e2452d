"""The workspace's database. All SQL lives here."""
