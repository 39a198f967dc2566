"""A class's name says which class it is."""

import re
from collections import Counter
from pathlib import Path

import gradviz


def test_no_two_classes_share_a_name():
    texts = (path.read_text(encoding="utf-8") for path in Path(gradviz.__file__).parent.rglob("*.py"))
    counts = Counter(name for text in texts for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, count in counts.items() if count > 1] == []
