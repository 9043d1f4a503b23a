import pytest

from hanzo_recall.transfer.redaction import redact

# Made up, and put together here so that no scanner takes this file for a leak.
NOISE = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6uX9"
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{NOISE}\n{NOISE}\nab==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *(
            ("Use {} now.", prefix + NOISE)
            for prefix in ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "glpat-", "xoxb-", "AIza", "hf_"]
        ),
        ("id={},", "AKIA" + NOISE[:16].upper()),
        ("({})", f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
        ("Before\n{}\nAfter", PEM),
        ('{{"private_key": "{}\\n"}}', PEM.replace("\n", "\\n")),
        ("Cut off: {}", PEM[:90]),
        ("postgres://app:{}@db.example.com/app", "p@ss-word"),
        ("redis://:{}@localhost", "swordfish"),
        ("Authorization: Bearer {}", NOISE),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("export AWS_SECRET_ACCESS_KEY={}\n", "wJal/K7MDENG+bPxRfiCY"),
        ('{{"apiKey": "{}"}}', NOISE),
        ("https://example.com/?access_token={}&page=2", NOISE),
        ("DB_PASSWORD={}", "swordfish"),
        ("password: '{}'", "correct horse"),
        ("My password is {}.", "hunter2024"),
    ],
)
def test_a_secret_is_hidden_and_its_surroundings_stay(form, secret):
    hidden = redact(form.format(secret))
    assert hidden == form.format("[redacted]") == redact(hidden)


@pytest.mark.parametrize(
    "text",
    [
        "The task-management-system-for-teams uses sk-learn.",
        "Commit 3f62177a9c0d4e5f6a7b8c9d0e1f2a3b4c5d6e7f fixed 550e8400-e29b-41d4-a716-446655440000.",
        "The password is required, and the secret: patience.",
        "api_key = os.environ['KEY2']; token = get_token(2); password: str; password=${DB_PASSWORD}",
        "max_tokens=4096, primary key: customer_id2, at https://example.com:8080/a@b",
        "The bearer of-bad-news arrived.",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "unit", ["sk-", "eyJ", "_eyJa.", "://a:", "password=", 'secret:"', "token is ", "Bearer ", PEM[:32], "\\nSG.", " "]
)
def test_text_that_would_take_hours_in_quadratic_time_ends(unit):
    assert redact(PEM[:31] + unit * 60_000 + "\n\nThe end.").endswith("end.")
