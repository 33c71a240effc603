"""OpenAI's Chat Completions, which most other servers speak too."""
