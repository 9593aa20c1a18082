"""Works out what a session runs with, from its options, its config and its log."""
