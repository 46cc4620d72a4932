from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from gpuexp.tracking.fields import Keys
from gpuexp.tracking.tracker import name_in_store


def keys_of(*names):
    return list(map(Keys(lambda: names), names))


def test_names_change_further_only_where_they_would_merge():
    assert keys_of("top@5", "loss") == ["top_5", "loss"]
    assert keys_of("top@5", "top%5", "top_5") == ["top_at_5", "top_percent_5", "top_5"]


@given(
    st.lists(st.text("a_@%[].é/ ", min_size=1, max_size=3), max_size=12, unique=True),
    st.integers(0, 1),
)
def test_keys_are_valid_and_stay_apart(names, is_long):
    keys = keys_of(*("x" * 240 * is_long + name for name in names))
    assert len(set(keys)) == len(names)
    for key in keys:
        _validate_metric_name(key)


def test_databricks_gets_an_absolute_path_or_none():
    names = ("gpuexp", "/Users/me/runs", "mine")
    for uri in ("databricks", "databricks://profile"):
        assert [name_in_store(n, uri) for n in names] == ["/Shared/gpuexp", "/Users/me/runs", None]
    assert [name_in_store(name, "sqlite:///a.db") for name in names] == list(names)
