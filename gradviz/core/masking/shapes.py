"""Secrets that need no name: well-known kinds of token, private keys, and the passwords in URLs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gradviz.core.masking.names import Span, is_irregular

_TOKENS = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:hf|api_org|gh[pousr]|npm|gsk|r8|shpat|whsec|do[opr]_v1|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{20,}
      | (?:github_pat_|wandb_v1_|dckr_pat_|KGAT_|glpat-|pypi-Ag|GOCSPX-|nvapi-|AIza|ya29\.|hvs\.)[\w-]{20,}
      | sk-(?=[a-z_-]{0,40}[A-Z0-9]|[a-z]{20})[\w-]{20,}
      | (?:xox[a-z]|xapp)-[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16,}
      | dapi[0-9a-f]{32,}
      | SG\.[\w-]{16,64}\.[\w-]{16,}
      | \d{8,10}:AA[\w-]{30,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
# In each of these the secret is group 1.
_IN_CONTEXT = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"""://[^\s/:"']{0,200}:(?!\d{1,5}/|\{\w+\}@)([^\s"'/]{1,1000}|[^\s"'@]{1,200})@""",
        r"""(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks)/([\w/-]+)""",
        r"""(?<!\S)(?:-u|--user)[ =]["']?[\w.@-]{1,100}:([^\s"']+)""",
        r"""\b(?:sshpass -p ?|mysql\w{0,9} [^\n]{0,200}?(?<= )-p|docker login [^\n]{0,200}?-p )([^\s"']+)""",
        r"""\b[Bb]earer +(?=[a-z.-]{0,40}[A-Z0-9_])([\w.~+/-]{7,}[\w=]=*)""",
        r"""-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?:(?!-----END)[A-Za-z0-9+/=\s\\"':,#-])+)""",
        # What is left of a key in a few lines that were cut from a file.
        r"""^[ \t"']{0,40}([A-Za-z0-9+/]{1,80}={0,2})[\\n"' ]{0,6}\n[ \t"']{0,40}-----END.{,30}PRIVATE""",
        r"""^[ \t"']{0,40}(?=[a-z0-9+/]{0,60}[A-Z])([A-Za-z0-9+/]{64,76}={0,2})[\\n"' ]{0,6}$""",
    )
]
# Here it may be an ordinary word instead, as in `ssh://git@host` and "Basic settings".
_IF_IRREGULAR = [
    re.compile(pattern)
    for pattern in (r"""://([^\s/:@"']{8,1000}):?@""", r"\b(?:Basic|login) +([\w.~+/-]+=*)")
]


def token_spans(text: str) -> Iterator[Span]:
    return (found.span() for found in _TOKENS.finditer(text))


def shape_spans(text: str) -> Iterator[Span]:
    yield from token_spans(text)
    for pattern in _IN_CONTEXT:
        yield from (found.span(1) for found in pattern.finditer(text))
    for pattern in _IF_IRREGULAR:
        yield from (found.span(1) for found in pattern.finditer(text) if is_irregular(found[1]))
