"""The parts of OpenAI's requests that several routes share."""
