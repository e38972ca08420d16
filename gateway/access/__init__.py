"""Who is calling: keys, end users and their standing, quotas, and the history of use."""
