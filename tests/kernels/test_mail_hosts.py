"""The host, address and link terms, against regular expressions."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mnbcli.kernels.mail_hosts import add_address_terms, add_host_name_terms, add_link_terms

HOST = r"[a-z0-9-]{1,63}+(?:\.[a-z0-9-]{1,63}+){1,8}+"
FLAGS = re.IGNORECASE | re.ASCII
FRAGMENTS = [
    *"@.:/_+- \n\0aZ1é\u212a\udc80\U0001f600",
    *("://", "://u:p@", "a.b", "Mail.Example.co.UK", "1.2.3.4", "a." * 8, "x" * 62, "y" * 199),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)


def list_host_names(host):
    """Return the terms of `host`, or none if it is not a valid host name."""
    labels = host.lower().strip(".").split(".")
    if len(labels) < 2 or not all(labels) or len(host) > 253:
        return []
    if labels[-1].isalpha():
        return [".".join(labels[-label_count:]) for label_count in (1, 2, 3, len(labels))]
    return ["ip", host] if len(labels) == 4 and "".join(labels).isdecimal() else []


def iter_host_names(text):
    """Yield the terms of every host name in `text`."""
    for word in re.findall(r"[a-z0-9.-]+", text, FLAGS):
        if word[-1].isalpha():
            yield from list_host_names(word)


def iter_address_names(text):
    """Yield every email address in `text`, and the terms of its host."""
    for match in re.finditer(rf"(?<![a-z0-9._+-])[a-z0-9._+-]{{1,64}}+@({HOST})", text, FLAGS):
        yield match[0].lower()
        yield from list_host_names(match[1])


def iter_link_names(text):
    """Yield the terms of the host of every URL in `text`."""
    for host in re.findall(rf"://(?:[^/@\s]{{0,200}}+@)?({HOST})", text, FLAGS):
        yield from list_host_names(host)


@pytest.mark.parametrize(
    ("add_terms", "iter_expected_names"),
    [
        (add_host_name_terms, iter_host_names),
        (add_address_terms, iter_address_names),
        (add_link_terms, iter_link_names),
    ],
)
@given(text=TEXTS)
@example(text="a@b.c@d.e ://a.b@ ://1.2.3.4")
@example(text=f"{'x' * 64}@a.b {'x' * 65}@c.d a@b.{'x' * 64}.c")
@example(text=f"://{'u' * 200}@a.b ://{'u' * 201}@c.d {'a.' * 126}a {'b.' * 126}bb")
def test_terms_match_reference(add_terms, iter_expected_names, text):
    terms = {}
    add_terms(terms, "to:", text)
    assert list(terms) == [f"to:{name}" for name in dict.fromkeys(iter_expected_names(text))]
