"""The parts that screens are made of. They draw lines of plain text, never markup."""
