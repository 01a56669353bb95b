"""The core's driver for a real node: trio, TLS, threads, files, settings and the process."""
