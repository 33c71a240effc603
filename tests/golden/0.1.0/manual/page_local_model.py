from turnfold import model

small = model("local", settings={"temperature": 0.7})
own = model("local:~/models/assistant.gguf", settings={"max_tokens": 512})
