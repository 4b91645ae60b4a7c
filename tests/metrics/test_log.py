import pytest

from scrimmage.metrics.log import MetricsLog

FIRST, SECOND = b'{"iteration": 1}\n', b'{"iteration": 2}\r\n'


@pytest.mark.parametrize(
    ("text", "iteration", "expected"),
    [
        (b"", 1, (0, b"")),
        (FIRST + SECOND, 0, (0, b"")),
        (FIRST + SECOND, 1, (len(FIRST), FIRST)),
        (FIRST + SECOND, 2, (len(FIRST + SECOND), SECOND)),
        (FIRST + b'\n\0\0\n{"iteration": 2}', 2, (len(FIRST), FIRST)),
    ],
)
def test_the_log_ends_at_the_last_whole_line_of_an_iteration(tmp_path, text, iteration, expected):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(text)
    assert MetricsLog(path).end_of(iteration) == expected
