"""Records what happens to a workspace's files, and takes it back."""
