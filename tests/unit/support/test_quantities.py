import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.support.units import format_joules, format_seconds, parse_quantity


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("0.3ms", 0.0003, "s"),
        (" 0.3 ms ", 0.0003, "s"),
        ("0.3\u00a0ms", 0.0003, "s"),
        ("60us", 6e-5, "s"),
        ("60 µs", 6e-5, "s"),
        ("60 \u03bcs", 6e-5, "s"),
        ("1e3ns", 1e-6, "s"),
        ("10min", 600, "s"),
        ("3.35 TB/s", 3350, "GB/s"),
        ("1.2 PFLOP/s", 1200, "TFLOP/s"),
        ("350 TFLOPS", 350, "TFLOP/s"),
        ("1.98GHz", 1980, "MHz"),
        ("216 KiB", 221_184, "B"),
        ("1GB", 1e9, "B"),
        ("0.7 kW", 700, "W"),
        ("5 mJ", 0.005, "J"),
        ("72%", 0.72, "share"),
        ("2x", 2, "×"),
        ("107 tokens/s", 107, "tokens/s"),
        ("3 Gb/s", 3, "Gb/s"),  # bits are not taken for bytes
    ],
)
def test_quantity_is_read_in_the_metrics_unit(text, value, unit):
    assert parse_quantity(text) == (value, unit)


@pytest.mark.parametrize(
    "text", ["", "12", "1e3", "ms", "32 to 34", "1,5 ms", "1.5× to 2×", "inf s"]
)
def test_other_text_is_no_quantity(text):
    assert parse_quantity(text) is None


@given(st.floats(1e-9, 1e3), st.sampled_from([(format_seconds, "s"), (format_joules, "J")]))
def test_what_gpuexp_prints_reads_back(value, writer_and_unit):
    write, unit = writer_and_unit
    assert parse_quantity(write(value, 6)) == (pytest.approx(value, rel=1e-5), unit)


@given(st.text("0123456789.e-+ msµ%/GB", max_size=12))
def test_any_text_gives_a_finite_number_or_none(text):
    quantity = parse_quantity(text)
    assert quantity is None or abs(quantity.value) < 1e200
