"""The code that runs outside the server's process, where engines may be imported."""
