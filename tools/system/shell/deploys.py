"""Recognises commands that publish something, or change a service outside this machine."""

from collections.abc import Sequence

from wakeline.tools.system.shell.arguments import has_option, names, operands, values
from wakeline.tools.system.shell.facts import Word

# These deploy with one of a few verbs.
_PUBLISHING = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "publish unpublish deprecate dist-tag"),
    **dict.fromkeys(("uv", "poetry", "hatch", "flit", "pdm", "deno", "vsce", "lerna"), "publish"),
    **dict.fromkeys(
        ("docker", "docker-compose", "podman", "buildah", "nerdctl", "oras", "nuget", "dotnet"),
        "push",
    ),
    **dict.fromkeys(("gradle", "gradlew", "mvn", "mvnw"), ""),
    "maturin": "publish upload",
    **dict.fromkeys(("cdk", "sam", "serverless", "sls"), "deploy destroy delete remove"),
    **dict.fromkeys(("firebase", "netlify", "wrangler", "fly", "flyctl"), "deploy publish destroy"),
    **dict.fromkeys(("crane", "skopeo"), "push copy delete"),
    "cargo": "publish yank",
    "gem": "push yank",
    "pulumi": "up update destroy import",
    "twine": "upload",
}
# These deploy with every verb but a few, so that an unknown verb needs approval.
_READING = {
    **dict.fromkeys(
        ("kubectl", "oc"),
        "get describe logs top explain version diff wait events kustomize cluster-info "
        "api-resources api-versions config auth",
    ),
    **dict.fromkeys(
        ("terraform", "tofu", "terragrunt"),
        "init plan validate fmt show output version providers graph get console",
    ),
    "helm": "list ls status get history show search template lint version env repo pull package "
    "create dependency dep",
    "vercel": "ls list inspect logs whoami dev build",
    "ansible-playbook": "",
}
# The same, for programs whose verb follows a noun.
_NOUN_FIRST = {
    **dict.fromkeys(
        ("gh", "glab"), "view list ls status diff checks watch download clone checkout"
    ),
    "aws": "describe list get ls head wait help",
}
_VERB_LAST = ("gcloud", "az", "gsutil", "doctl", "heroku")
_VALUED = names(
    "-n -R -f -o -l --namespace --context --kube-context --kubeconfig --repo --profile --region "
    "--output --prefix --filter --workspace --cwd --dir -w -p -C"
)


def deploys(program: str, arguments: Sequence[Word]) -> bool:
    if [word.text for word in arguments][-1:] == ["--help"] and len(arguments) <= 3:
        return False
    found = operands(arguments, _VALUED)
    verbs = [word.text for word in found]
    if program in _PUBLISHING:
        return has_option(arguments, ["--push"]) or _publishes(program, verbs)
    if not verbs:
        return program == "vercel" and not has_option(arguments, ["--version"])
    if program in _READING:
        only_looks = not {"list", "show", "status", "history"}.isdisjoint(verbs[1:2])
        reads_state = verbs[0] in ("state", "workspace", "rollout") and only_looks
        return verbs[0] not in names(_READING[program]) and not reads_state
    if program in _NOUN_FIRST:
        if verbs[0] == "api":
            return _api_writes(arguments)
        verb = verbs[:2][-1].partition("-")[0]
        return verb not in names(_NOUN_FIRST[program]) and verbs[0] not in ("search", "version")
    if program in _VERB_LAST:
        return names("list ls describe show get cat version info logs").isdisjoint(verbs[:4])
    return False


def _publishes(program: str, verbs: list[str]) -> bool:
    if program.startswith(("gradle", "mvn")):  # any operand is a task, as in `:lib:publishAll`
        parts = [part for task in verbs for part in task.split(":") if "MavenLocal" not in part]
        return any(part.startswith(("publish", "deploy", "upload", "perform")) for part in parts)
    # What follows these is the verb: `docker image push`, `npm run deploy:prod`.
    prefixes = ("run", "run-script", "npm", "image", "manifest", "compose", "nuget")
    verb = next((verb for verb in verbs if verb not in prefixes), "").partition(":")[0]
    scripts = ("deploy", "release") if program in ("npm", "pnpm", "yarn", "bun") else ()
    return verb in (*_PUBLISHING[program].split(), *scripts)


def _api_writes(arguments: Sequence[Word]) -> bool:
    if methods := values(arguments, ["-X", "--method"]):
        return any(method.upper() != "GET" for method in methods)
    return has_option(arguments, ["-f", "-F", "--field", "--raw-field", "--input"])
