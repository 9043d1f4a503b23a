import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.credentials import holds_credential, redact, redact_value, redacted_fields

# Made up, and put together here so that no scanner takes this file for a leak.
NOISE = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6uX9"
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{NOISE}\n{NOISE}\nab==\n-----END RSA PRIVATE KEY-----"


HEX = "3f62177a9c0d4e5f6a7b8c9d0e1f2a3b4c5d6e7f"
UUID = "550e8400-e29b-41d4-a716-446655440000"
PREFIXES = [
    "sk-",
    "sk-ant-api03-",
    "sk-proj-",
    "sk_live_",
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "AIza",
    "hf_",
    "npm_",
]

UNMISTAKABLE = [
    *(("Use {} now.", prefix + NOISE) for prefix in PREFIXES),
    ("Our token is {}.", "hr_" + (HEX * 2)[:64]),
    ("Use {} now.", "ghp_" + "a1" * 18),
    ("密钥是{}。", "ghp_" + NOISE),
    ("**{}**", "ghp_" + NOISE),
    ('"line\\n{}"', "ghp_" + NOISE),
    ("https://{}@github.com/acme/app", "ghp_" + NOISE),
    ("https://api.telegram.org/{}/getMe", "bot123456789:AA" + NOISE[:33]),
    ("id={},", "AKIA" + NOISE[:16].upper()),
    ("({})", f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
    ("Before\n{}\nAfter", PEM),
    ("> {}", PEM.replace("\n", "\n> ")),
    ('{{"private_key": "{}\\n"}}', PEM.replace("\n", "\\n")),
    ("#6 0.24 {}", PEM.replace(NOISE, NOISE * 2).replace("\n", "\n#6 0.24 ")),
    ("\x1b[1;93m{}\x1b[0m", "ghp_" + NOISE),
    ("Cut off: {}", PEM[:90]),
    ("postgres://app:{}@db.example.com/app", "p@ss-word"),
    ("postgres://app:{}@localhost.example.com/app", "swordfish"),
    ("postgres://app:{}@db/app", "x7K/q2Zp+9Lm="),
    ("redis://:{}@cache.internal", "swordfish"),
    ("jdbc:postgresql://db.internal:5432/app?user=app&password={}&ssl=true", "swordfish"),
    ("https://hooks.slack.com/services/{}", f"T024BE7LD/B024BE7LH/{NOISE[:24]}"),
    ("AccountName=acme;AccountKey={};EndpointSuffix=core.windows.net", NOISE * 2 + "=="),
]
SUGGESTED = [
    ("Authorization: Bearer {}", NOISE),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("export AWS_SECRET_ACCESS_KEY={}\n", "wJal/K7MDENG+bPxRfiCY"),
    ('{{"apiKey": "{}"}}', NOISE),
    ('{{\\"apiKey\\": \\"{}\\"}}', HEX),
    ("https://example.com/?access_token={}&page=2", NOISE),
    ("DB_PASSWORD={}", "swordfish"),
    ("export DB_PASS={} && make", "SuperSecret123!"),
    ("export DB_PASS='{}'", "x9$k;(2"),
    ("PGPASSWORD={} psql", "swordfish"),
    ("password: '{}'", "correct horse"),
    ("  POSTGRES_PASSWORD: {}\n", "swordfish"),
    ("My password is {}.", "hunter2024"),
    ("**Password:** {}", "swordfish"),
    ("- **Password**: `{}` (staging)", "Tr0ub4dor&3"),
    ("Password: {} (staging)", "sword!fish"),
    ("API key: {}", HEX),
    ("mail_token = {}", f"k{HEX}.k{HEX}"),
    ("Password: {}", "correct-horse-battery"),
    ("PASSWORD={}", "Winter.Is2024"),
    ("export API_TOKEN={}", "opensesame"),
    ("client_secret: '{}'", "open-sesame"),
    ("Cookie: theme=dark; sessionid={}", HEX),
    ("| Password | {} |", "hunter2024"),
    ("<password>{}</password>", "swordfish"),
    ("Server=db;User Id=app;Password={};Encrypt=true", "swordfish"),
    ('os.environ["STRIPE_KEY"] = "{}"', HEX),
    ("- name: API_TOKEN\n  value: {}", UUID),
    ("mysql -u root -p{} shop", "swordfish"),
    ("mysqldump -h db -p'{}' shop", "two words"),
    ("deploy --password {} --verbose", "hunter2024"),
    ("deploy --api-key={}", HEX),
    ("sshpass -p {} ssh host", "swordfish"),
    ("curl -s -u admin:{} https://example.com", "swordfish"),
    ("CREATE USER app WITH PASSWORD '{}';", "swordfish"),
    ("CREATE USER app IDENTIFIED BY '{}';", "swordfish"),
    ("The token that they sent for staging was this one: {}", NOISE),
    ("The password for the staging admin is {}.", "Hunter2024!"),
    ("The DB password is now `{}`", "Tr0ub4dor"),
    ("The API key for production is {}", HEX),
    ("Das Passwort ist {}", "Geheim2024"),
    ("数据库密码是{}。", "hunter2024"),
    ("Пароль: {}", "hunter2024"),
    ("Password:\n```\n{}\n```", "hunter2024"),
    ("password: |\n  {}\n", "hunter2024"),
    ('password: Optional[str] = "{}"', "hunter2024"),
    ('password = process.env.PW || "{}"', "hunter2024"),
    ('{{"name": "DB_PASSWORD", "value": "{}"}}', "hunter2024"),
    ('get(url, auth=("ci", "{}"))', "swordfish"),
    ("echo '{}' | sudo -S ls", "swordfish"),
    ("ldapsearch -D cn=admin -w {}", "swordfish"),
    ("deploy-token-{}", HEX),
    ("DB_PASSWORD_ADMIN={}", "hunter2024"),
    ("Login: admin / {}", "hunter2024"),
    ("| Host | Password |\n|---|---|\n| db01x2 | none |\n| db02x2 | `{}` |\n", "hunter2024"),
    ("ALTER USER app IDENTIFIED BY {}", "hunter2024"),
    ("Try {}", "acme_live_" + NOISE),
]


@pytest.mark.parametrize(("form", "secret"), UNMISTAKABLE + SUGGESTED)
def test_a_secret_is_hidden_and_its_surroundings_stay(form, secret):
    hidden = redact(form.format(secret), captured=True)
    assert hidden == form.format("[redacted]") == redact(hidden, captured=True)


@pytest.mark.parametrize(("form", "secret"), UNMISTAKABLE)
def test_an_unmistakable_form_is_hidden_in_anything_saved(form, secret):
    assert redact(form.format(secret)) == form.format("[redacted]")
    assert holds_credential({"nested": [form.format(secret)]})
    assert not holds_credential(form.format("[redacted]"))


@pytest.mark.parametrize(("form", "secret"), SUGGESTED)
def test_a_name_alone_does_not_alter_what_was_saved_on_purpose(form, secret):
    assert not holds_credential(form.format(secret))


@pytest.mark.parametrize(
    "text",
    [
        "The task-management-system-for-teams uses sk-learn.",
        f"Commit {HEX} fixed {UUID}.",
        f"The token refresh was fixed in {HEX}; sessionId: {UUID}, cache key: {HEX}, key: {UUID}",
        "The password is required, and the secret: patience.",
        "The password is base64-encoded. Passwords are hashed with argon2id. The token is 64 characters long.",
        "api_key = os.environ['KEY2']; token = get_token(2); password: str; password=${DB_PASSWORD}",
        "connect(user=user, password=pw2_value.strip(), token=self.token)\npassword = hashed\n",
        "max_tokens=4096, primary key: customer_id2, at https://example.com:8080/a@b",
        f"http://app:8080?to=me@example.com docker://node:22-alpine@sha256:{HEX} ssh://git@host:acme/tools@v1",
        f"The password reset for admins was fixed in {HEX[:7]}. The password for staging is in 1Password.",
        f"private_key: Ed25519PrivateKey = load(); the session for that run is {UUID}; 密码：请输入",
        "The bearer of-bad-news arrived.",
        "Tests pass: 1234 of them. PWD=/home/me/app2. Run mysql -u root -p shop, then mkdir -p build2.",
        "redis://:swordfish@localhost postgres://app:hunter2@127.0.0.1:5432/app amqp://app:hunter2@[::1]/",
        "postgres://app:${PGPASSWORD}@db/app postgres://user:password@host/db mysql://app:<secret>@db redis://:***@db",
        "ANTHROPIC_API_KEY=sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx OPENAI_API_KEY=sk-your-key-goes-right-here",
        "AKIA" + "IOSFODNN7EXAMPLE, password: ${{ secrets.DB_PASSWORD }}, Authorization: Bearer $TOKEN",
        "The file starts with -----BEGIN RSA PRIVATE" + " KEY----- and ends likewise.",
        f'"integrity": "sha512-{NOISE}{NOISE}=="',
    ],
)
def test_ordinary_text_and_placeholders_stay(text):
    assert redact(text, captured=True) == text


def test_a_key_of_captured_metadata_names_its_value():
    metadata = {"db": {"password": "swordfish", "pin_password": 482913, "port": 5432}, "tokens": 4096, "key": UUID}
    hidden = {"password": "[redacted]", "pin_password": "[redacted]", "port": 5432}
    assert redact_value(metadata, captured=True) == {**metadata, "db": hidden}
    assert redact_value(metadata) == metadata


def test_a_scope_that_holds_a_credential_is_refused():
    with pytest.raises(InvalidInput, match="scope: holds a credential"):
        redacted_fields({"content": "a note", "scope": "ghp_" + NOISE})


@given(st.text(), st.text(), st.sampled_from(PREFIXES), st.booleans())
def test_a_token_is_found_in_any_text(before, after, prefix, captured):
    assert NOISE not in redact(f"{before} {prefix}{NOISE} {after}", captured=captured)


@pytest.mark.parametrize(
    "unit",
    [
        *["sk-", "eyJ", "_eyJa.", "://a:", "password=", 'secret:"', "token is ", "Bearer ", PEM[:32], "\\nSG.", " "],
        *["key", "key.", "a1B_", "a1Bc2De3.", "curl ", "://a?pwd=@", "ab=", "'", "Private-Lines: 1 "],
        *["|a\n|---\n", "\n|key|---", "password for ", "密码", "key-1", "echo sudo -S ", "login(", 'key a=""'],
    ],
)
def test_text_that_would_take_hours_in_quadratic_time_ends(unit):
    assert redact(PEM[:31] + unit * 20_000 + "\n\nThe end.", captured=True).endswith("end.")
