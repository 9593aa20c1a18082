"""Lists where credentials and the sockets of key agents usually are."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from wakeline.tools.system.files import is_under

# A place is a path in the home folder, or one that starts with a variable which moves it. The
# default place stays hidden when such a variable is set, since an old login may still be there.

# These are used for pushing and deploying. Only a command approved for that can see them.
_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .gem/credentials
    .cargo/credentials .cargo/credentials.toml .terraform.d/credentials.tfrc.json .terraformrc
    .m2/settings.xml .gradle/gradle.properties .vault-token .pulumi/credentials.json .fly/config.yml
    .config/gh .config/glab-cli .config/gcloud .config/helm .config/containers/auth.json
    .config/git/credentials .cache/git/credential .git-credential-cache .1password .config/op
    .local/share/gem/credentials
    $GH_CONFIG_DIR $GLAB_CONFIG_DIR $GNUPGHOME $NETRC $DOCKER_CONFIG $KUBECONFIG $OP_CONFIG_DIR
    $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE $AWS_WEB_IDENTITY_TOKEN_FILE $AZURE_CONFIG_DIR
    $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS $HELM_CONFIG_HOME $HELM_REGISTRY_CONFIG
    $HELM_REPOSITORY_CONFIG $REGISTRY_AUTH_FILE $XDG_RUNTIME_DIR/containers/auth.json
    $CARGO_HOME/credentials $CARGO_HOME/credentials.toml $GRADLE_USER_HOME/gradle.properties
    $TF_CLI_CONFIG_FILE $PULUMI_HOME/credentials.json $FLY_CONFIG_DIR/config.yml
"""
# These are hidden from every command.
_PRIVATE = """
    .claude .claude.json .codex .dsh .xdev .local/share/opencode .local/share/keyrings
    .password-store .mozilla .config/mozilla .config/google-chrome .config/chromium
    .cache/huggingface/token .cache/huggingface/stored_tokens .pgpass .bash_history .zsh_history
    $CLAUDE_CONFIG_DIR $CODEX_HOME $DSH_HOME $XDEV_AGENT_DIR $PASSWORD_STORE_DIR $PGPASSFILE
    $HF_HOME/token $HF_HOME/stored_tokens $HF_TOKEN_PATH $HISTFILE $ZDOTDIR/.zsh_history
"""
_XDG = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
}
# A variable may name a folder that commands need, such as the home. Only these are hidden in it.
_LOGIN_FILES = "hosts.yml config.yml config.json auth.json .credentials.json private-keys-v1.d"
_CREDENTIAL_VARIABLE = re.compile(
    r"SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|DOCKER_HOST|KUBECONFIG"
    r"|GOOGLE_APPLICATION_CREDENTIALS|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY)|(AZURE|ARM)_CLIENT_SECRET"
    r"|(TWINE|UV_PUBLISH|DOCKER)_PASSWORD|GEM_HOST_API_KEY|TF_TOKEN_\w+|\w+_TOKEN|npm_config_.*_auth\w*"
)


def hidden_paths(env: Mapping[str, str], with_credentials: bool) -> list[Path]:
    home = os.path.expanduser("~")
    tables = [_PRIVATE] if with_credentials else [_PRIVATE, _CREDENTIALS]
    paths = [f"{home}/{name}" for table in tables for name in _in_home(table)]
    paths += [path for table in tables for _, path in _moved(table, env)]
    paths += [] if with_credentials else sockets(env)
    real = (os.path.realpath(path) for path in paths if os.access(path, os.F_OK))
    return list(map(Path, dict.fromkeys(real)))


def credential_files(env: Mapping[str, str]) -> list[tuple[str, Path]]:
    """Return the hidden files that variables name, each with its variable."""
    moved = _moved(_CREDENTIALS, env)
    return [(name, Path(os.path.realpath(path))) for name, path in moved if os.path.isfile(path)]


@cache
def _in_home(table: str) -> list[str]:
    return [place for place in table.split() if not place.startswith("$")]


@cache
def _by_variable(table: str) -> list[tuple[str, str]]:
    """Return each variable that moves a place, with the path that follows its value."""
    places = [place[1:] for place in table.split() if place.startswith("$")]
    for folder, variable in _XDG.items():
        inside = (place for place in _in_home(table) if place.startswith(folder))
        places += [f"{variable}/{place.removeprefix(folder)}" for place in inside]
    return [(name, slash + rest) for name, slash, rest in (p.partition("/") for p in places)]


def _moved(table: str, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, rest in _by_variable(table):
        if not (value := env.get(name)):
            continue
        for entry in filter(None, value.split(os.pathsep) if name == "KUBECONFIG" else [value]):
            path = os.path.expanduser(entry) + rest
            if not rest and _is_shared(path):
                yield from ((name, f"{path}/{file}") for file in _LOGIN_FILES.split())
            elif os.path.isfile(path) or os.path.isdir(path):  # It may be /dev/null.
                yield name, path


def _is_shared(path: str) -> bool:
    """Return whether a folder holds much more than one tool's files."""
    real, home = Path(os.path.realpath(path)), os.path.realpath(os.path.expanduser("~"))
    return any(is_under(needed, real) for needed in (f"{home}/.config", "/tmp", "/etc"))


def sockets(env: Mapping[str, str]) -> list[str]:
    """Return the sockets to hide. They work with the network off, and through a read-only mount."""
    docker = env.get("DOCKER_HOST", "unix:///run/docker.sock").removeprefix("unix://")
    paths = (env.get("SSH_AUTH_SOCK", ""), docker)
    return [path for path in paths if os.path.isabs(path) and os.path.exists(path)]


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _CREDENTIAL_VARIABLE.fullmatch(name)}


def npmrc_files(env: Mapping[str, str]) -> list[Path]:
    names = ("~/.npmrc", env.get("NPM_CONFIG_USERCONFIG"), env.get("npm_config_userconfig"))
    paths = map(os.path.expanduser, filter(None, names))
    return [Path(os.path.realpath(path)) for path in paths if os.path.isfile(path)]


def npmrc_without_tokens(path: Path) -> bytes:
    """Return .npmrc without its tokens. It cannot be hidden, since installs need its registry."""
    lines = path.read_bytes().splitlines(keepends=True)
    return b"".join(line for line in lines if not re.search(rb"_auth|_password|://\S*@", line))
