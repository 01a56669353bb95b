"""The running node: trio, TLS, HTTP and the command line."""
