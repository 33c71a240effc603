"""turnfold, through `arun_loop`."""

from work import PROMPT, add

from turnfold import arun_loop

from .ours import choose_model


def prepare(steps, url, store):
    model = choose_model(steps, url)

    async def turn():
        asked = [{"role": "user", "content": PROMPT.format(steps=steps)}]
        messages = (await arun_loop(asked, [add], model, max_iterations=steps + 1)).unwrap()
        last, results = messages[-1]["content"], [each["content"] for each in messages[2::2]]
        return (last, results) if url else (last[0]["text"], [it[0]["content"] for it in results])

    return turn
