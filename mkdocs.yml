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
      - guides/testing.md
      - guides/own-shell.md
      - guides/migrating.md
      - guides/upgrading.md
  - Reference:
      - Running an agent: [run-loop.md, conversations.md, typed-output.md, handlers.md, listening.md]
      - Staying safe: [durability.md, waiting.md, guards.md, cost.md]
      - Models: [models.md, local-model.md]
      - Tools: [tools.md, workspaces.md, skills.md, mcp.md]
      - Long work: [compaction.md, long-turns.md, long-logs.md, memory.md, timeline.md]
      - Several agents: [agents.md, groups.md]
      - In production: [web.md, workers.md, stores.md, deployment.md, tracing.md]
      - Looking at a run: [cli.md, console.md, inspector.md, replay.md, evals.md, testing.md]
      - Look-up: [api.md, limits.md, log-format.md]
      - How it works: [architecture.md, benchmarks.md]
