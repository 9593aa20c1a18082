"""`wakeline acp`: lets an editor host sessions, over the Agent Client Protocol."""
