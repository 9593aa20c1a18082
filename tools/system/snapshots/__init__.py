"""Stores the files of a workspace as git trees, in a repository that only wakeline uses."""
