"""The routes that show and steer the server itself."""
