"""Three agents debate a motion, and a summary closes the debate.

python examples/debate.py                                  # the model `local`
TURNFOLD_MODEL=anthropic:MODEL python examples/debate.py "Homework should be abolished"
"""

import os
import sys

from turnfold import Agent, Group, Summarizer

PERSONAS = {
    "Advocate": {"role": "argues for the motion", "tone": "hopeful"},
    "Sceptic": {"role": "argues against the motion", "tone": "dry"},
    "Judge": {"role": "weighs both sides", "tone": "fair"},
}
PROMPTS = {
    "Advocate": "In two sentences, give your best reason why this is right: {{topic}}.",
    "Sceptic": "In two sentences, give your best reason why the Advocate is wrong.",
    "Judge": "In two sentences, say who argued better, and why.",
}


def main() -> None:
    model = os.environ.get("TURNFOLD_MODEL") or "local"
    motion = " ".join(sys.argv[1:]) or "City centres should be closed to cars"
    with Group(motion, prompts=PROMPTS, summarizer=Summarizer(summary_length=60)) as debate:
        for name, persona in PERSONAS.items():
            debate.add_agent(Agent(model, name=name, persona=persona))
        debate.run(["Advocate", "Sceptic", "Judge"], verbose=True).unwrap()
        debate.summarize_conversation(verbose=True).unwrap()
        print(f"Tokens: {debate.total_tokens_sent} sent, {debate.total_tokens_received} received")


if __name__ == "__main__":
    main()
