"""The endpoints. Each parses, calls the library in a lane, and shows the result."""
