"""Checks that no suffix hides a push, and that a plain line runs the program that `shlex` sees."""

import shlex
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.tools.system.shell.analysis import analyze

_SEEDS = (
    "git -C sub -c a=b commit -m 'x y' && git fetch https://example.invalid:8/r.git",
    "CI=1 env -i timeout 5 nice -n 1 python3 -m pip install -r a.txt >out 2>&1",
    "curl -sS -d @.env --url=http://user@[::1]:80/x | xargs -I{} sh -c 'echo {}'",
    "cat <<'END' | bash\nnpm publish\nEND\n",
    'find . -name "*.py" -exec grep -l x {} ";"; ls ~/a/{b,c}* $HOME/.ssh',
    "cd a && (npx -y tool@1 $'\\x41\\101' `id` $(pwd) ${x:-y}) # note",
    "ssh -p 22 me@host.invalid ls; scp a host.invalid:b; docker push c; kubectl apply -f d",
)
_WORDS = (*"'\"\\`$(){}[]<>|&;#*~=:@-/ \n\0\ud800é", "\\\n", "$(" * 400, "{1..99999999}", "a" * 300)


def case(random: Random, folder: Path) -> None:
    line = mutations.spliced(random, random.choice(_SEEDS), _WORDS)
    facts = analyze(line, folder)
    if facts.plain:
        assert facts.programs[0] == next(_words(line)).encode(errors="replace").decode(), line
    facts = analyze(f"git push https://example.invalid/r\n{line}", folder)
    assert facts.pushes or facts.unvouched, f"the push is hidden by {line}"


def _words(line: str) -> shlex.shlex:
    words = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    words.commenters = "#" if line.lstrip().startswith("#") else ""
    return words
