from turnfold import Agent, model

careful = model("anthropic:claude-sonnet-4-5", settings={"max_tokens": 2000, "temperature": 0})
nearby = model("ollama:qwen3", base_url="http://localhost:11434")
agent = Agent([careful, nearby], instructions="You are support.")
