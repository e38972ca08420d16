"""The ways to reach its author that a text offers: hosts, handles and long numbers."""

import regex

# A host starts where no other character of a host stands before it, so the search is linear.
HOST = regex.compile(r"(?<![a-z0-9-])[a-z0-9-]++(?:\.[a-z0-9-]++)++")
_ENDING = regex.compile(r"\.[a-z][a-z0-9-]+$")  # so that 3.14 and e.g are none
_HANDLE_OR_NUMBER = regex.compile(r"@\w{4,}|\d(?:[ -]?\d){6,}")


def is_host(phrase: str) -> bool:
    return hosts(phrase) == {phrase}


def hosts(folded: str) -> set[str]:
    return {host for host in HOST.findall(folded) if _ENDING.search(host[-64:])}


def contacts(folded: str) -> set[str]:
    return hosts(folded) | set(_HANDLE_OR_NUMBER.findall(folded))
