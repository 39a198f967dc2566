import pytest

from gradviz.core.expressions import Turn, expression_of
from gradviz.core.locations import Location


@pytest.mark.parametrize(
    ("code", "op", "turn", "expression"),
    [
        ("é = tf.round(x) + 1", "Round", None, "tf.round(x)"),
        ("y = log(p) + log(1 - p)", "Log", Turn(1, 2), "log(1 - p)"),
        ("y = log(p) + log(1 - p)", "Log", Turn(4, 6), "log(p)"),
        ("y = log(-log(u))", "Log", Turn(0, 2), "log(u)"),
        ("y = a / b + tf.divide(c, d)", "RealDiv", Turn(0, 2), "a / b"),
        ("y = log(p) + log(q)", "Log", None, None),
        ("y = log(p) + log(q) + entropy(r)", "Log", Turn(1, 3), None),
        ("y = log(p) if a else log(q)", "Log", Turn(0, 2), None),
        ("y = log(", "Log", None, None),
    ],
)
def test_an_expression_is_named_only_where_it_is_certain(tmp_path, code, op, turn, expression):
    (tmp_path / "code.py").write_text(code, encoding="utf-8")
    assert expression_of(Location(str(tmp_path / "code.py"), 1), op, turn) == expression
