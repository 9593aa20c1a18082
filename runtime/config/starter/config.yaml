# This project's settings for wakeline. They beat those in ~/.wakeline/config.yaml, and flags beat
# them. After a change, run `wakeline trust`. `wakeline config` shows what is in effect.
# Keys never go here: they are read from the environment.

# model: anthropic/claude-sonnet-5-5     # or openai/, azure/, gemini/, deepseek/, openrouter/, ollama/
# tiers: {cheap: deepseek/deepseek-flash}   # for a role's model_tier

# models:                                # settings for one model
#   ollama/qwen3:8b: {max_tokens: 4000}

# providers:
#   local: {api: openai, base_url: "http://127.0.0.1:8080/v1", local: true}
# prices:                                # USD per million tokens, over the catalog's
#   openai/my-model: {input: 1, output: 4}

# gate_mode: ask                         # for a call that needs approval: ask, deny or auto
# gate_policies:                         # auto (allow), ask or deny
#   push: deny                           # for a tool or a category
#   "bash(npm test:*)": auto             # for the commands that start with these words

# sandbox: workspace-write               # or read-only, or danger-full-access
# writable_paths: [~/.cargo/registry, ~/.cargo/git, ~/go/pkg]   # besides the workspace
# hidden_paths: [config/prod.yaml, "*.sqlite"]   # no tool or command may read these
# network: [example.com]   # sandboxed commands reach these hosts without asking
# expose_ports: [5173]                   # open a sandboxed dev server in your own browser

# budget_usd: 5                          # for a session; no limit unless set

# templates:                             # kinds of subagent
#   - {id: review, name: Reviewer, description: Finds faults., preset: reviewer,
#      provider: anthropic, model: claude-sonnet-5-5}

# workers: {enabled: true, allow: [claude, codex]}   # coding CLIs that a session may dispatch

# setup_command: npm ci                  # prepares a new worktree
# test_command: npm test
