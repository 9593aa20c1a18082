"""The skills, commands and agents that the user and the project keep as Markdown files."""
