"""The console: static files in web/, which call the HTTP API, and the means of signing in."""
