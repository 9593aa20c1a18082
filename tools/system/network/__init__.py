"""The network by host: which hosts are open, and the proxy through which commands reach them."""
