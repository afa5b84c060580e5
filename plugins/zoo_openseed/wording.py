"""From a label to the tokens of its 81 prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from zoo.plugin import Checkpoint, parse_tokenizer, remembered

_MARKS = 2  # Of a prompt's start and end.


@dataclass(frozen=True)
class Wording:
    tokenizer: Tokenizer
    templates: Sequence[str]
    context: int
    """The most tokens of a prompt, with its marks."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Wording":
        """Its sources all need torch, so they are read once and the result is kept."""
        kept = remembered(checkpoint.cache_folder / "wording.json", lambda: _read(checkpoint))
        return cls(parse_tokenizer(kept["tokenizer"]), kept["templates"], kept["context"])

    @property
    def longest_label(self) -> int:
        """In tokens. Only the shortest template has room for all of these."""
        return self.context - _MARKS

    def prompts(self, label: str) -> list[list[int]]:
        """The label in each template. A prompt that is too long is cut, and keeps its end mark."""
        whole = (self.tokenizer.encode(template.format(label)).ids for template in self.templates)
        return [[*ids[:-1][: self.context - 1], ids[-1]] for ids in whole]

    def cuts(self, label: str) -> bool:
        """Whether some template leaves no room for the label's last token."""
        return len(self.tokenizer.encode(self._longest_lead + label)) > self.context

    @cached_property
    def _longest_lead(self) -> str:
        leads = (template.partition("{}")[0] for template in self.templates)
        return max(leads, key=lambda lead: len(self.tokenizer.encode(lead)))


def _read(checkpoint: Checkpoint) -> dict[str, Any]:
    from open_clip import OPENAI_IMAGENET_TEMPLATES, SimpleTokenizer
    from transformers import CLIPTokenizer

    from zoo_openseed.weights import context_length, read

    clip = SimpleTokenizer()
    start, end = (clip.decoder[mark] for mark in (clip.sot_token_id, clip.eot_token_id))
    marks = {"bos_token": start, "eos_token": end, "unk_token": end, "pad_token": end}
    tokenizer = CLIPTokenizer(vocab=clip.encoder, merges=list(clip.bpe_ranks), **marks)
    return {
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "templates": ["{}.", *(template("{}") for template in OPENAI_IMAGENET_TEMPLATES)],
        "context": context_length(read(checkpoint)),
    }
