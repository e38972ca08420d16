"""What routes and engines say to each other, in no API's own terms."""
