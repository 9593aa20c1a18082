"""A log that is open for writing, with its mailbox and its crash recovery."""
