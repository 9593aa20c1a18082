"""What an export masks, and what it leaves readable."""

import json

import pytest

from support.harness import call
from support.logs import assistant, closing, opening, result, stored, tool_call, user
from wakeline.events import secrets

FORMATS = ["markdown", "html", "jsonl"]
SECRET_LINES = [
    '"SecretAccessKey": "{}",',
    '{{"accessToken":"{}"}}',
    "  clientSecret: {}",
    "secret_key = '{}'",
    "Server=db;User Id=app;Password={};Encrypt=true",
    "DB_PASS={}",
    "export STRIPE_KEY={}",
    "AccountName=app;AccountKey={};EndpointSuffix=example.test",
    "curl -H 'X-Api-Key: {}' localhost",
    "redis://:{}@host:6379",
    "aws_secret_access_key      =   {}",
    "api_token\t= {}",
    "'password' => '{}',",
    'dbPassword := "{}"',
    'API_KEY: str = "{}"',
    'os.environ["GITHUB_TOKEN"] = "{}"',
    "define('DB_PASSWORD', '{}');",
    'user.setPassword("{}");',
    "<password>{}</password>",
    '<add key="ApiKey" value="{}" />',
    "- name: DB_PASSWORD\n  value: {}",
    "ENV NPM_TOKEN {}",
    "deploy --api-key {} --force",
    "curl -u me:{} localhost",
    "https://example.test/a?access_token={}&page=2",
    "Authorization: token {}",
    "SECRET_KEY_BASE={}",
    "PGPASSWORD={} psql",
    "spring.datasource.password={}",
    "CREATE USER app IDENTIFIED BY '{}';",
    "OLD_PASS={}",
    "S3_KEY={}",
    "STORAGE_KEY={}",
    "mysql -u root -p{} shop",
    "mysqldump -h db -p'{}' shop",
    "docker login -u me -p {} registry.test",
    "helm registry login registry.test -p {}",
    "sshpass -p {} ssh -p 2222 host",
    'sshpass -v -p "{}" ssh host',
    "redis-cli -h cache -a {} ping",
    "machine example.test login me password {}",
    "default login me password {} account shop",
]
ORDINARY = """\
max_tokens = 4096
MAX_TOKENS=200000
PORT=3000
"input_tokens": 123456789012, token_count: 42
password = input()
password = getpass.getpass("Password: ")
token = response.json()["access_token"]
connect(user=user, password=password, api_key=settings.api_key)
def login(password: str, token: Token | None = None):
self.secret = secret
password: SecretStr
    password=new_password
url = "?password="+typed+"&a=1"
private_key: pki/admin.key
arn:aws:secretsmanager:eu-west-1:123456789012:secret:app-1234f
sort_key = "created_at_2024"
price_key: cache_write_5m
nextPageToken: CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA
PUBLIC_KEY=Vq3xT8mZ2kLp9RwBh7Yc4NdF
API_KEY=${API_KEY}
password: "{{ vault_password }}"
DB_PASSWORD=<your password>
PASSWORD_FILE=/run/secrets/db1
PASSWORD_MIN_LENGTH=12
PWD=/home/me/app2
TOKEN_URL=https://example.test/oauth2/token
"password": "Enter your password"
PASS: test_login2 (0.01s)
--- PASS: TestLogin2 (0.00s)
PASS=12 FAIL=0
bypass=enabled2 compass: north
{"on_pass": "review", "on_fail": "fix"}
  on_pass: implement
The password: it must be long.
e.metaKey:e.ctrlKey)&&t.flowKey=!1,n.password=null;let a
http://localhost:8080?to=me@example.test
http://localhost:8080/users/me@example.test
git+ssh://git@example.test:team/app.git@v1
STORAGE_KEY=app-settings
mysql -u root -p shop -P3306
mysql -p"$DB_PASS" && mkdir -pv out
docker run --name mysql -p3306:3306 mysql
find /var/lib/mysql -print
docker login --password-stdin; docker run -p 80:80 app
sshpass -e ssh -p 2222 host
the default login and password fields
a machine learning password checker
"""


def value(number):
    return f"q{number}Zr8/w+Kx{number}Tm5"


def export(harness, path, format):
    done = harness.cli("export", str(path), "--format", format)
    assert done.code == 0, done.stderr
    if format == "jsonl":
        rows = [json.loads(line) for line in done.stdout.splitlines()]
        calls = [row["data"] for row in rows if row["type"] == "tool/call"]
        assert all(isinstance(json.loads(one["arguments"]), dict) for one in calls)
    return done


def session_that_saw(harness, text):
    rows = [assistant(calls="a"), tool_call("a"), result("a", text)]
    return stored(harness, [*opening(), *rows, *closing()])


@pytest.mark.parametrize("format", FORMATS)
def test_everyday_lines_are_masked(harness, format):
    lines = [line.format(f"q{n}Zr8wKx{n}Tm5") for n, line in enumerate(SECRET_LINES)]
    text = "\n".join([*lines, "DB_PASS=swordfish", 'password = "tiger"', ORDINARY])
    script = [call("write", path="a.txt", content=text), call("read", path="a.txt"), "Done."]
    harness.play(script)
    done = export(harness, "last", format)
    assert not any(part in done.stdout for part in ("Zr8w", "swordfish", "tiger"))
    assert f"{len(SECRET_LINES) + 2} secrets masked" in done.stderr
    assert "max_tokens = 4096" in done.stdout and "password = input()" in done.stdout


@pytest.mark.parametrize("line", SECRET_LINES)
def test_only_the_value_is_masked(line):
    assert secrets.mask(line.format("q7Zr8wKx2Tm5")) == line.format("[secret]")


@pytest.mark.parametrize("line", ORDINARY.splitlines())
def test_ordinary_lines_stay(line):
    assert secrets.mask(line) == line


@pytest.mark.parametrize(
    "name", ["client_secret", "CLIENT_SECRET", "clientSecret", "ClientSecret", "client-secret"]
)
@pytest.mark.parametrize("password", ["tiger", "p@ss#w0rd!", "two words", "pä\\ss/1234"])
def test_any_style_of_name_and_any_password(name, password):
    masker = secrets.Masker()
    masker.learn(json.dumps(json.dumps(text := f'{name} = "{password}"')))
    assert masker.mask(text) == f'{name} = "[secret]"'
    assert json.loads(masker.mask(json.dumps(text))) == f'{name} = "[secret]"'


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("password: {}", "NorthWind!"),
        ("db_password: {}", "north_wind"),
        ("db.password={}", "north_wind"),
        ('"Password": "{}"', "]4k/{xT7Qe2v"),
        ("STRIPE_KEY={}", "north-wind"),
        ("API_KEYS={}", "q7Zr8wKx2Tm5,h7Yc4NdF6sGj"),
        ("mongodb://app:{}@db/app", "p@ss/w0rd9"),
        ("pip install git+https://me:{}@example.test/app.git@v1", "tiger"),
        ("https://discord.com/api/webhooks/1234567/{}", "q7Zr8wKx2Tm5-h7Yc4NdF6sGj_Vq3xT8mZ"),
        ("mysql -uroot -p{}", "tiger"),
        ("sshpass -p '{}' ssh host", "two words"),
        ("machine example.test\n  login me\n  password {}\n", "tiger"),
        ("1\tmachine example.test\n2\tlogin me\n3\tpassword {}", "tiger"),
        ("stripeKey: '{}'", "rk_qwhfzkdnvbxlmtsr"),
    ],
)
def test_passwords_that_look_like_code(line, password):
    assert secrets.mask(line.format(password)) == line.format("[secret]")


def test_a_quote_that_is_never_closed_does_not_take_the_next_field():
    arguments = json.dumps({"old": "password='", "new": "it's here", "pattern": "secret: '"})
    assert secrets.mask(arguments) == arguments


def test_a_password_that_is_a_word_is_masked_only_after_its_name(harness):
    text = "DB_PASS=completed\nsecret='assistant/message'\nThe job completed."
    rows = export(harness, session_that_saw(harness, text), "jsonl").stdout
    assert "DB_PASS=[secret]" in rows and "The job completed." in rows
    assert json.loads(rows.splitlines()[0])["data"]["status"] == "completed"
    assert '"type":"assistant/message"' in rows


def test_a_field_of_a_value_is_masked_by_its_name(harness):
    rows = [assistant(calls="a"), tool_call("a"), result("a", meta={"password": "tiger"})]
    assert "tiger" not in export(harness, stored(harness, [*opening(), *rows]), "jsonl").stdout


@pytest.mark.parametrize("format", FORMATS)
def test_values_of_variables_and_env_files_are_masked_without_a_label(harness, format):
    harness.env |= {"SHOP_TOKEN": value(1), "UNUSED_TOKEN": value(2), "SHOP": "north-street-12"}
    harness.write(
        "api/.env", f"DB_URL=mysql://a:Zr8wKx2T@b\nSECRET='{value(3)}\\n'\nHOST=db-12.test"
    )
    text = f"{value(1)} Zr8wKx2T {value(3)}\\n north-street-12 db-12.test"
    done = export(harness, session_that_saw(harness, text), format)
    assert "[secret] [secret] [secret] north-street-12 db-12.test" in done.stdout
    assert "Zr8" not in done.stdout and "3 secrets masked" in done.stderr


def test_known_values_that_do_not_occur_change_nothing(harness):
    harness.env["SHOP_TOKEN"] = value(1)
    stream = [{"type": "text-chunks", "texts": ["He", "llo"]}]
    done = export(
        harness, stored(harness, [user("Hi"), assistant("Hello", stream=stream)]), "jsonl"
    )
    assert "0 secrets masked" in done.stderr and "text-chunks" in done.stdout


@pytest.mark.parametrize(
    "unit",
    ["key", "xoxb-", "key=", "token: ", "password ", 'secret="', "<pass>", "://a:", "a_", "pw=a,"],
)
def test_repeated_labels_do_not_make_the_search_hang(unit):
    assert secrets.mask(unit * 10_000)


@pytest.mark.parametrize("unit", ["mysql ", "docker login ", "://a:b/", "machine a login "])
def test_repeated_commands_do_not_make_the_search_hang(unit):
    assert secrets.mask(unit * 5_000)


def test_thousands_of_secrets_are_all_masked():
    text = "".join(f"API_KEY=same-start-{n}x{n * 7919}\n" for n in range(5_000))
    assert secrets.mask(text) == "API_KEY=[secret]\n" * 5_000
