"""Claude Code's names for our tools. Its rules, hooks and agent files use them."""

# The first name is the current one.
OF_TOOL: dict[str, tuple[str, ...]] = {
    "bash": ("Bash",),
    "read": ("Read",),
    "read_image": ("Read",),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit"),
    "glob": ("Glob",),
    "grep": ("Grep",),
    "web_fetch": ("WebFetch",),
    "subagent": ("Agent", "Task"),
    "skill": ("Skill",),
    "todo_write": ("TodoWrite",),
    "exit_plan_mode": ("ExitPlanMode",),
    "ask_user_question": ("AskUserQuestion",),
    "list_mcp_resources": ("ListMcpResourcesTool",),
    "list_mcp_resource_templates": ("ListMcpResourcesTool",),
    "read_mcp_resource": ("ReadMcpResourceTool",),
}

# Our tools, by Claude Code's name.
TOOLS = {
    name: tuple(tool for tool in OF_TOOL if name in OF_TOOL[tool])
    for names in OF_TOOL.values()
    for name in names
}
