"""The HTTP API and the web page: a shell over `Library`."""
