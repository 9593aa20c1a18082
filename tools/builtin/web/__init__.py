"""Fetching a page, from the hosts that a role may contact and no others."""
