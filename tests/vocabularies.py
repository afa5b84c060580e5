"""Tokenizers for stand-in weights: the published ones, or made-up ones that need no network."""

import json
import string
from pathlib import Path

import transformers as tf
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from support import OWL_REPO
from zoo.query.words import meanings

# With these as single tokens, the usual queries are as long as under the published vocabularies.
_WORDS = [
    "a photo of person car dog coffee cup traffic light spoon detect in",
    "find the region that corresponds to description",
    *meanings("colour"),
]
_CLIP_SIZE = 49408


def clip(offline, **settings):
    if not offline:
        vocabulary, merges = (Path(hf_hub_download(OWL_REPO, name)) for name in ("vocab.json", "merges.txt"))
        pairs = [tuple(line.split()) for line in merges.read_text("utf-8").splitlines()[1:]]
        return tf.CLIPTokenizer(vocab=json.loads(vocabulary.read_bytes()), merges=pairs, **settings)
    trained = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    trained.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(end_of_word_suffix="</w>", show_progress=False)
    trained.train_from_iterator(
        [*_WORDS, *string.ascii_lowercase, *string.digits, *string.punctuation], trainer
    )
    model = json.loads(trained.to_str())["model"]
    tokens = _filled(["!", *sorted(set(model["vocab"]) - {"!"})], _CLIP_SIZE - 2)
    vocabulary = {token: number for number, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    return tf.CLIPTokenizer(vocab=vocabulary, merges=list(map(tuple, model["merges"])), **settings)


def bert(offline):
    if not offline:
        return tf.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    # Grounding DINO knows its separators by their numbers.
    tokens = _filled([*_filled(["[PAD]"], 100), "[UNK]", "[CLS]", "[SEP]", "[MASK]"], 1012)
    tokens = [*_filled([*tokens, "."], 1029), "?", *sorted(set(" ".join(_WORDS).split()) - {"a"})]
    tokens += [prefix + letter for letter in string.ascii_lowercase + ",:-" for prefix in ("", "##")]
    return tf.BertTokenizer(vocab={token: number for number, token in enumerate(tokens)})


def roberta():
    """Made up, in the format of the `tokenizers` library."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    special, letters = ["<s>", "<pad>", "</s>", "<unk>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=letters, show_progress=False)
    tokenizer.train_from_iterator(_WORDS, trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return tokenizer


def _filled(tokens, length):
    return [*tokens, *(f"[unused{number}]" for number in range(len(tokens), length))]
