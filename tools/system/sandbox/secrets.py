"""Lists where credentials and the sockets of key agents usually are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

# These are used for pushing and deploying. Only a command approved for that can see them.
_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .gem/credentials
    .cargo/credentials .cargo/credentials.toml .terraform.d/credentials.tfrc.json .terraformrc
    .m2/settings.xml .gradle/gradle.properties .vault-token .pulumi/credentials.json .fly/config.yml
    .config/gh .config/glab-cli .config/gcloud .config/helm .config/containers/auth.json
    .config/git/credentials .cache/git/credential .git-credential-cache .1password .config/op
"""
# These are hidden from every command.
_PRIVATE = """
    .claude .claude.json .codex .dsh .xdev .local/share/opencode .local/share/keyrings
    .password-store .mozilla .config/google-chrome .config/chromium .cache/huggingface/token
    .pgpass .bash_history .zsh_history
"""
_CREDENTIAL_VARIABLE = re.compile(
    r"SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|DOCKER_HOST|KUBECONFIG"
    r"|GOOGLE_APPLICATION_CREDENTIALS|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY)|(AZURE|ARM)_CLIENT_SECRET"
    r"|(TWINE|UV_PUBLISH|DOCKER)_PASSWORD|GEM_HOST_API_KEY|TF_TOKEN_\w+|\w+_TOKEN|npm_config_.*_auth\w*"
)


def hidden_paths(env: Mapping[str, str], with_credentials: bool) -> list[Path]:
    home = os.path.expanduser("~")
    names = _PRIVATE.split() + ([] if with_credentials else _CREDENTIALS.split())
    paths = [f"{home}/{name}" for name in names] + ([] if with_credentials else sockets(env))
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]


def sockets(env: Mapping[str, str]) -> list[str]:
    """Return the sockets to hide. They work with the network off, and through a read-only mount."""
    docker = env.get("DOCKER_HOST", "unix:///run/docker.sock").removeprefix("unix://")
    paths = (env.get("SSH_AUTH_SOCK", ""), docker)
    return [path for path in paths if os.path.isabs(path) and os.path.exists(path)]


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _CREDENTIAL_VARIABLE.fullmatch(name)}


def npmrc_without_tokens(path: Path) -> bytes:
    """Return .npmrc without its tokens. It cannot be hidden, since installs need its registry."""
    lines = path.read_bytes().splitlines(keepends=True)
    return b"".join(line for line in lines if not re.search(rb"_auth|_password|://\S*@", line))
