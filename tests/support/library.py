"""Writes skills, commands and agents, and reads what the model was told of them."""


def save(harness, name, text):
    """A name that starts with `~/` is in the scratch home folder."""
    if name.startswith("~/"):
        name = harness.home.parent / name[2:]
    return harness.write(name, text)


def skill(harness, name, folder=".claude", body="Say hello.", front="description: Greets.\n"):
    return save(harness, f"{folder}/skills/{name}/SKILL.md", f"---\n{front}---\n{body}\n")


def command(harness, name, text, folder=".claude"):
    return save(harness, f"{folder}/commands/{name}.md", text)


def agent(harness, name, front="", folder=".claude"):
    text = f"---\nname: {name}\ndescription: Reviews.\n{front}---\nBe picky.\n"
    return save(harness, f"{folder}/agents/team/{name}.md", text)


def told(log, kind="command-text"):
    return ["".join(b.get("text", "") for b in m["content"]) for m in log.messages(kind)]


def catalogs(log):
    listed = (message["source"]["entries"] for message in log.messages("skill-catalog"))
    return [{entry["name"]: entry["description"] for entry in entries} for entries in listed]


def tools(log):
    return {tool["name"] for tool in log.data("request/header")[-1]["header"]["tools"]}
