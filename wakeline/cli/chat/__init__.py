"""The conversation at the terminal, which `wakeline`, `code` and `chat` share."""
