"""The secrets of `.env` files are masked in a command's output."""

import os
import subprocess
import sys

import pytest

from wakeline.events.secrets import stream
from wakeline.events.secrets.stream import NOTE
from wakeline.runtime.policy.protection import Protection
from wakeline.tools.system import folderscan
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.secretfiles import SecretFiles

KEY = "Vq3xT8mZ2kLp9RwB"
OTHER = "h7Yc4NdF6sGj1XaE"
SETTINGS = "DEBUG=true\nPORT=3000\nTOKEN_TTL=3600\nSORT_KEY=name\nPRIVATE_KEY=/etc/app/a.key\n"


@pytest.fixture
def files(tmp_path):
    protection = Protection(tmp_path, tmp_path / "home", tmp_path / "output", ["vault/"])
    return SecretFiles([tmp_path], protection.is_secret)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def through(files, output, size=None, approved=()):
    data, received = output if isinstance(output, bytes) else output.encode(), bytearray()
    with files.mask(received.extend, approved) as write:
        for start in range(0, len(data), size or len(data)):
            write(data[start : start + (size or len(data))])
    return received.decode(errors="surrogateescape")


def run(command, folder):
    env = {"PATH": os.defpath, "HOME": str(folder)}
    return subprocess.run(["bash", "-c", command], cwd=folder, env=env, capture_output=True).stdout


@pytest.mark.parametrize("colour", ["never", "always"])
def test_a_recursive_grep_shows_everything_but_the_secret(files, tmp_path, colour):
    save(tmp_path / ".env", f"DATABASE_URL=postgres://app:{KEY}@db/x\nDATABASE_PASS=app\n")
    save(tmp_path / "db.py", "app = environ['DATABASE_URL']\n")
    text = through(files, run(f"grep -rE --color={colour} 'DATABASE|T8m' . | sort", tmp_path))
    assert text.splitlines() == [
        "./.env:DATABASE_PASS=[secret]",
        "./.env:DATABASE_URL=postgres://app:[secret]@db/x",
        "./db.py:app = environ['DATABASE_URL']",
        NOTE,
    ]


def test_output_without_secrets_passes_byte_for_byte(files, tmp_path):
    save(tmp_path / ".env", f"{SETTINGS}API_KEY={KEY}\nDB_PASSWORD=postgres\nSECRET=\n")
    data = f"{SETTINGS}\x1b[1mpostgres\x1b[0m é\r\nSECRET=\n".encode() + bytes(range(256))
    assert through(files, data, 1).encode(errors="surrogateescape") == data


@pytest.mark.parametrize(
    ("content", "secret"),
    [
        (f"\ufeffAPI_KEY={KEY}\r\nA=1\r\n", KEY),
        ("\ufeffDB_PASS=abc\r\n", "abc"),
        ("export DB_PASS='abc' # the database\n", "abc"),
        ('DB_PASS   =   "abc"', "abc"),
        ("DB_PASS=abc\nDB_PASS=other\n", "abc"),
        ("# DB_PASS=abc\n", "abc"),
        ("db.password=1234\n", "1234"),
        (f"API_KEY=new # was API_KEY={KEY}\n", KEY),
        (f"API_KEY: {KEY}\n", KEY),
        (f'API_KEY="{KEY}\nA=1\n', KEY),
        ('SECRET="tr0ub\\"4dor\\\\&3"\n', "4dor"),
        ("SECRET='correct horse battery'\n", "horse"),
        ("SECRET=$2b$10$N9qo8uLOickgx2ZMRZoMye\n", "N9qo8"),
        (f'SIGNING_KEY="-----BEGIN X-----\n{KEY}\n{OTHER}\n-----END X-----"\n', OTHER),
        (f'SIGNING_KEY="-----BEGIN X-----\\n{KEY}\\n{OTHER}\\n-----END X-----"\n', OTHER),
        (b"# caf\xe9\nDB_PASS=g\xe9n\xe9ral\n", "ral"),
        ("DB_PASS=général\n", "ral"),
        ("CACHE=redis://:pw@cache:6379/0\n", "pw"),
        (f"ANYTHING=ghp_{KEY * 2}\n", KEY),
        (f"MAILER={KEY}{OTHER}\n", KEY),
        (f"STORAGE='AccountName=a;AccountKey={KEY}==;Suffix=b'\n", KEY),
    ],
)
def test_files_as_people_save_them(files, tmp_path, content, secret):
    text = through(files, save(tmp_path / ".env", content).read_bytes())
    assert secret not in text.removesuffix(NOTE + "\n") and text.count(NOTE) == 1


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        *(
            (f"{name}={{}}", KEY)
            for name in ("S3_KEY", "SSH_KEY", "STORAGE_KEY", "MAILER", "DB_ID")
        ),
        ("OLD_PASS={}", "tiger-2024"),
        (f"API_KEYS={OTHER},{{}}", KEY),
        ("API_KEYS=north-wind-12,{}", "south-wind-34"),
        ('PEERS=["a", "{}"]', KEY),
        ("USERS=ann:{};bob", KEY),
        ("DISCORD_WEBHOOK_URL=https://chat.test/api/webhooks/1234567/{}", f"{KEY}-a_{OTHER}"),
        ("RPC_URL=https://eth.test/v2/{}", KEY),
        ("PING_URL=https://ping.test/?check={}&a=1", "0b1e4f6a-7c2d-4e8f-9a3b-5d6c7e8f9a0b"),
        ("MONGO_URI=mongodb://app:{}@db/app", "p@ss/w0rd9"),
        ("MONGO_URI=mongodb://app:{}@db/app", "pass/w0rd9"),
        ("RELAY={}", "k!9Lp^2x@Qw7*z"),
        ("RELAY={}", "qwhfzkdnvbxlmtsr"),
        ("RELAY={}", "QWHfzkdnVBXLmtsr"),
        ('MNEMONIC="{}"', "ability able about above"),
        ('WALLET_SEED="{}"', " ".join(["ability able about above"] * 3)),
    ],
)
def test_everyday_secrets_are_masked_wherever_they_are_printed(files, tmp_path, line, secret):
    save(tmp_path / ".env", line.format(secret))
    assert through(files, f"got {secret}.\n") == f"got [secret].\n{NOTE}\n"
    assert secret[-6:] not in through(files, line.format(secret))


@pytest.mark.parametrize("line", ["ADMIN_PIN=483920", "API_KEYS=ab,cd", "OLD_PASS=tiger"])
def test_short_secrets_are_masked_after_their_name(files, tmp_path, line):
    save(tmp_path / ".env", line)
    assert through(files, line).startswith(f"{line.partition('=')[0]}=[secret]\n")


def test_everyday_settings_stay_readable(files, tmp_path):
    text = f"""\
NEXT_PUBLIC_SITE={KEY}
COMMIT_SHA=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
MODELS=claude-3-5-sonnet-20241022,Qwen/Qwen2.5-Coder-32B-Instruct,llama3.1:8b-instruct-q4_K_M
COLLATION=utf8mb4_0900_ai_ci
SIZE=Standard_D2s_v3
DATABASE_URL=postgresql+psycopg2://db1.c9akciq32xyz.test:5432/shop_development?sslmode=require
DATABASE_HOST=db1.c9akciq32xyz.eu-west-1.test
CACHE_DIR=/var/folders/zz/zyxvpxvq6csfxvn_n0/T
HANDLER=shop.auth.OAuth2PasswordBearer
CONTACT=j2smith4@mail2go.test
S3_KEY=uploads/2024/report.pdf
STORAGE_KEY=app-settings
SORT_KEYS=name,date
MAX_TOKENS=4096
LED_PIN=13
SEED=12345678
STARTS=2024-01-15T10:30:00Z
"""
    save(tmp_path / ".env", text)
    assert through(files, text) == text


def test_a_program_loads_the_file_and_what_it_prints_is_masked(files, tmp_path):
    save(tmp_path / ".env", f"API_KEY='{KEY}/é\\x'\nDB_PASS=abc\n")
    python = (
        f"{sys.executable} -ISc 'import os, json; e = dict(os.environ); print(e, json.dumps(e))'"
    )
    command = f"set -a; . ./.env; env; export -p; {python}; echo $API_KEY db://me:$DB_PASS@host"
    output = run(command, tmp_path)
    text = through(files, output)
    assert output.count(KEY.encode()) == 5 and KEY not in text
    assert not any(form in text for form in ("=abc", '"abc"', "'abc'", ":abc@"))
    assert "db://me:[secret]@host" in text


def test_a_line_that_was_cut_short_keeps_no_long_part_of_a_secret(files, tmp_path):
    save(tmp_path / ".env", f"API_KEY={KEY}{OTHER}\n")
    assert KEY not in through(files, run("cut -c1-35 .env", tmp_path))


@pytest.mark.parametrize("filler", ["\n", " ", "é"])
def test_no_boundary_between_pieces_splits_a_secret(files, tmp_path, monkeypatch, filler):
    monkeypatch.setattr(stream, "_BLOCK", 50)
    save(tmp_path / ".env", f"API_KEY={KEY}\nLONGER_KEY={KEY}{OTHER}\nDB_PASS=abc\n")
    form = "".join(f"{filler * n}{{0}} DB_PASS={{1}} {{2}}." for n in range(12))
    expected = form.format(*["[secret]"] * 3) + f"\n{NOTE}\n"
    for size in (1, 2, 7, 31, 64, 1000):
        assert through(files, form.format(KEY, "abc", KEY + OTHER), size) == expected


def test_the_saved_copy_of_long_output_is_masked(files, tmp_path):
    save(tmp_path / ".env", f"API_KEY={KEY}\n")
    clipper = Clipper(tmp_path / "output/1.txt")
    with files.mask(clipper.write) as write:
        for _ in range(100):
            write(f"{KEY} ".encode() * 100)
    assert (tmp_path / "output/1.txt").read_text() == "[secret] " * 10_000 + f"\n{NOTE}\n"
    assert clipper.text().endswith(f"{NOTE}\n")


def test_output_is_passed_on_when_the_command_is_cancelled(files, tmp_path):
    save(tmp_path / ".env", f"API_KEY={KEY}\n")
    received = bytearray()
    with pytest.raises(KeyboardInterrupt), files.mask(received.extend) as write:
        write(f"so far {KEY}".encode())
        raise KeyboardInterrupt
    assert received.startswith(b"so far [secret]\n")


def test_only_the_approved_file_is_shown_and_only_to_that_call(files, tmp_path):
    approved = save(tmp_path / ".env", f"API_KEY={KEY}\n")
    save(tmp_path / "api/.env.local", f"API_KEY={KEY}\nTOKEN={OTHER}\n")
    assert through(files, f"{KEY} {OTHER}", approved=[approved]).startswith(f"{KEY} [secret]\n")
    assert through(files, f"{KEY} {OTHER}").startswith("[secret] [secret]\n")


@pytest.mark.parametrize(
    ("name", "is_masked"),
    [
        *((name, True) for name in (".env.production", ".envrc", "a/b/c/.env", "vault/app.yaml")),
        *((name, False) for name in (".env.example", ".env.local.sample", "node_modules/a/.env")),
        *((name, False) for name in (".git/.env", "py/.env", "settings.py")),
    ],
)
def test_which_files_count(files, tmp_path, name, is_masked):
    save(tmp_path / "py/pyvenv.cfg", "")
    save(tmp_path / name, f"API_KEY={KEY}\n")
    assert (KEY not in through(files, KEY)) == is_masked


def test_a_private_key_that_read_protects_is_masked_too(files, tmp_path):
    key = save(tmp_path / "a.pem", f"-----BEGIN PRIVATE KEY-----\n{KEY * 4}\n-----END PRIVATE KEY")
    assert KEY not in through(files, key.read_bytes())


def test_links_pipes_and_missing_folders(tmp_path):
    os.mkfifo(tmp_path / ".env.pipe")
    (tmp_path / ".env.gone").symlink_to("nothing")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / ".env").symlink_to(save(tmp_path / "shared", f"API_KEY={KEY}"))
    files = SecretFiles([tmp_path, tmp_path / "missing"])
    assert KEY not in through(files, KEY)
    assert through(files, KEY, approved=[tmp_path / ".env"]) == KEY


@pytest.mark.parametrize("tick", [folderscan._TICK_NS, -(10**9)], ids=["fresh", "cached"])
def test_files_that_appear_change_or_go_are_noticed(files, tmp_path, monkeypatch, tick):
    monkeypatch.setattr(folderscan, "_TICK_NS", tick)
    folder = tmp_path / "a/b"
    folder.mkdir(parents=True)
    assert through(files, KEY) == KEY
    before = folder.stat().st_ctime_ns
    while tick < 0 and folder.stat().st_ctime_ns == before:  # The cache needs the clock to move.
        folder.touch()
    save(folder / ".env", f"API_KEY={KEY}")
    assert KEY not in through(files, KEY)
    save(folder / ".env", f"API_KEY={OTHER}\n")
    assert OTHER not in through(files, OTHER)
    (folder / ".env").rename(folder / "backup")
    assert through(files, f"{KEY} {OTHER}").startswith("[secret] [secret]\n")


def test_a_file_that_the_command_itself_writes_is_noticed(files, tmp_path):
    received = bytearray()
    with files.mask(received.extend) as write:
        write(run(f"echo API_KEY={KEY} | tee .env", tmp_path))
    assert received.startswith(b"API_KEY=[secret]\n")


def test_the_parser_is_not_imported_without_a_file(tmp_path):
    code = f"""
import sys
from wakeline.tools.system.secretfiles import SecretFiles
with SecretFiles([{str(tmp_path)!r}]).mask(print) as write:
    write(b"text")
sys.exit("dotenv" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], env={}).returncode == 0
