"""The models that turnfold prepares itself: where each comes from, and how it is served."""

from pathlib import Path

from attrs import frozen


@frozen
class HubFile:
    repo: str
    revision: str
    name: str
    size: int
    sha256: str


@frozen
class Recipe:
    file_name: str  # must change whenever the weights or their conversion do
    sources: tuple[HubFile, ...]
    size: int  # of the result, rounded up
    template_name: str
    context_tokens: int
    max_tokens: int

    def chat_template(self) -> str:
        return Path(__file__).with_name(self.template_name).read_text(encoding="utf-8")


def _pinned(repo: str, revision: str, *files: tuple[str, int, str]) -> tuple[HubFile, ...]:
    return tuple(HubFile(repo, revision, *file) for file in files)


_SMOLLM2 = Recipe(
    "SmolLM2-1.7B-Instruct-Q8_0.gguf",
    _pinned(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
        ("config.json", 908, "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea"),
        (
            "tokenizer.json",
            2_104_556,
            "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        ),
        (
            "model.safetensors",
            3_422_777_952,
            "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
        ),
    ),
    size=1_830_000_000,
    template_name="smollm2.jinja",
    context_tokens=8192,
    max_tokens=1024,
)

_SMOLLM3 = Recipe(
    "SmolLM3-3B-Q8_0.gguf",
    _pinned(
        "HuggingFaceTB/SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        ("config.json", 1915, "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"),
        (
            "tokenizer.json",
            17_208_819,
            "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005",
        ),
        (
            "model-00001-of-00002.safetensors",
            4_966_315_264,
            "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
        ),
        (
            "model-00002-of-00002.safetensors",
            1_183_919_744,
            "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
        ),
    ),
    size=3_280_000_000,
    template_name="smollm3.jinja",
    context_tokens=32768,  # of the 65,536 that it knows, which would take 2.4 GB more memory
    max_tokens=4096,
)

# By what follows "local:".
RECIPES = {"": _SMOLLM2, "smollm2": _SMOLLM2, "smollm3": _SMOLLM3}


class Unavailable(Exception):
    """The local model cannot be used. The message is one line that tells the user why."""
