site_name: turnfold
strict: true
use_directory_urls: false # so that site/ also opens from the disk
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: mkdocs
  highlightjs: false # Pygments does it, with nothing to fetch

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences # which reads a block's title=
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/web-service.md
      - guides/coding-agent.md
      - guides/migrating.md
      - guides/own-shell.md
  - Reference:
      - Agents: [run-loop.md, conversations.md, typed-output.md, handlers.md, agents.md, groups.md]
      - Programs: [workflows.md, code-mode.md]
      - Staying safe: [durability.md, waiting.md, guards.md, cost.md]
      - Models: [models.md, local-model.md]
      - Tools: [tools.md, workspaces.md, skills.md, mcp.md]
      - History: [compaction.md, memory.md, timeline.md]
      - Checking an agent: [evals.md, testing.md, replay.md, inspector.md]
      - In production: [web.md, console.md, workers.md, stores.md, deployment.md, tracing.md]
      - Look-up: [api.md, cli.md, limits.md, log-format.md, benchmarks.md]
  - For contributors:
      - architecture.md
      - contributing/events.md
      - contributing/providers.md
      - contributing/stores.md
      - contributing/testing.md
