import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.support.credentials import (
    holds_credentials,
    is_redacted,
    redact,
    redact_tree,
    without_secrets_of,
)

PASSWORDS = st.text("xyz@:/%#?! é&;", min_size=1).map(lambda text: f"Q{text}Q")


@given(PASSWORDS)
def test_any_password_is_redacted(password):
    assert redact(f"see https://u:{password}@host:1/a now") == "see https://***@host:1/a now"
    assert redact(f"mysql://h/db?ssl=1&password={password}") == "mysql://h/db?ssl=1&password=***"
    assert redact(f"mysql://h:1/db?pwd={password}&ssl=1") == "mysql://h:1/db?pwd=***&ssl=1"
    assert redact(f"tracking.uri='pg://u:{password}@h/db'") == "tracking.uri='pg://***@h/db'"


@given(PASSWORDS)
def test_redacting_twice_changes_nothing(password):
    for uri in (f"pg://u:{password}@h/db", f"pg://h/db?token={password}"):
        message = f"MLflow at {redact(uri)} was not updated: it is down."
        assert is_redacted(message)
        assert redact(message) == message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pg://me:123 456@h/db", "pg://***@h/db"),
        ("pg://Jo Doe:a b@h/db", "pg://***@h/db"),
        ("https://TOKEN@h/", "https://***@h/"),
        ("pg://u:a?key=b@h/db", "pg://***"),
        ("pg://u:a@h/db?sslpassword=b@c", "pg://***@h/db?sslpassword=***"),
        (
            "ms:///?odbc_connect=UID%3Da%3BPWD%3Db+c%3BX%3D1",
            "ms:///?odbc_connect=UID%3Da%3BPWD%3D***%3BX%3D1",
        ),
        ("Cannot read 'k=pg://h?password=a b': no.", "Cannot read 'k=pg://h?password=***': no."),
        ("host=h password=a b dbname=c", "host=h password=*** dbname=c"),
        ("workload.args.hf_token=abc seed=1", "workload.args.hf_token=*** seed=1"),
        ("a.token=abc a.aws_secret_access_key=d/e+f", "a.token=*** a.aws_secret_access_key=***"),
        ("workload.args={token: abc, n: 1}", "workload.args={token: ***, n: 1}"),
        (f"Invalid key hf_{'a' * 34}.", "Invalid key ***."),
    ],
)
def test_secret_is_hidden_wherever_it_stands(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "sqlite:////home/me@corp/my runs/mlflow.db",
        "See http://localhost:5000, or write to me@corp.",
        "See https://docs.site/page: it names me@corp.",
        "workload.args.tokens=5 workload.args.key=a workload.args.eos_token=b",
        "workload.args.token=5 workload.args.ms_per_token=0.5 workload.args.author=me",
    ],
)
def test_other_text_is_kept(text):
    assert redact(text) == text


def test_key_that_names_a_secret_loses_its_value():
    config = {"workload": {"args": {"db_password": "a b", "tokens": 5, "api_key": None}}}
    assert redact_tree(config)["workload"]["args"] == {
        "db_password": "***",
        "tokens": 5,
        "api_key": None,
    }
    assert holds_credentials(config)
    assert holds_credentials(redact_tree(config))


def test_library_message_keeps_its_cause_and_loses_the_secret():
    uri = "http://h/api?token=a%20b%20c"
    message = without_secrets_of(uri, f"Request to {uri} failed: 'a b c' was refused")
    assert message == "Request to http://h/api?token=*** failed: '***' was refused"
