"""Made-up headers, signatures and HTML around real messages, as a mailbox would hold them."""

import html

import numpy as np

CLIENTS = [
    '<div dir="ltr">{}</div>',
    "<html><head><style>p {{margin:0; font-family:Calibri}}</style></head>"
    '<body lang="EN-US"><div class="WordSection1"><p class="MsoNormal">{}</p></div></body></html>',
    '<table width="100%"><tr><td style="font:14px Arial; color:#222">{}</td></tr></table>',
    None,  # plain text
]
CLOSINGS = ["Kind regards,", "Best,", "Thanks,", "Sincerely,", "--"]


def dress(texts, threads):
    """Each thread has one sender, one ticket number and one mail client."""
    return [_dressed(text, int(thread)) for text, thread in zip(texts, threads, strict=True)]


def _dressed(text, thread):
    rng = np.random.default_rng(thread)
    first, last, firm = (_name(rng) for _ in range(3))
    lines = [
        f"From: {first}.{last}@{firm}.example".lower(),
        f"Subject: Re: [Ticket #{rng.integers(10**5, 10**6)}]",
        "",
        text,
        "",
        rng.choice(CLOSINGS),
        f"{first} {last}",
        f"{firm} Ltd, phone 555 {rng.integers(1000, 10_000)}",
    ]
    client = CLIENTS[rng.integers(len(CLIENTS))]
    if client is None:
        return "\n".join(lines)
    return client.format("<br>".join(map(html.escape, lines)))


def _name(rng):
    syllables = zip(
        rng.choice(list("bdfgklmnprstvz"), 3), rng.choice(list("aeiou"), 3), strict=True
    )
    return "".join(map("".join, syllables)).title()
