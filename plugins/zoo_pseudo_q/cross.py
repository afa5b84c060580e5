"""Multi-level cross-modality attention: the text and each level of the image attend to each other.

The published weights were trained with the padding mask added to the scores. Padding is therefore not
hidden here, but gains 1.
"""

from torch import Tensor, nn


class _Projections(nn.Module):
    """Of one attention head, from a side that asks to a side that answers."""

    def __init__(self, width: int, other_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key, self.value = nn.Linear(other_width, width), nn.Linear(other_width, width)
        self.scale = width**-0.5


class _Output(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dense, self.dropout = nn.Linear(width, width), nn.Dropout(dropout)
        self.LayerNorm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, asking: Tensor, answers: Tensor) -> Tensor:
        """(batch, levels, tokens, width) to (batch, tokens, levels * width)."""
        return self.LayerNorm(asking + self.dropout(self.dense(answers))).transpose(1, 2).flatten(2)


class CrossModule(nn.Module):
    def __init__(self, text_width: int, width: int, levels: int, dropout: float) -> None:
        super().__init__()
        self.lang_att, self.vis_att = _Projections(text_width, width), _Projections(width, text_width)
        self.lang_output, self.vis_output = _Output(text_width, dropout), _Output(width, dropout)
        self.lang_liner = nn.Linear(levels * text_width, text_width)
        self.vis_liner = nn.Linear(levels * width, width)

    def forward(
        self, text: Tensor, text_padding: Tensor, levels: Tensor, image_padding: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From (batch, tokens, text width) and (batch, levels, cells, width), to one sequence of each."""
        text, lang, vis = text[:, None], self.lang_att, self.vis_att
        # With one head, the projections of the many cells can be applied to the few tokens instead.
        # A key's bias is the same for every key, so the softmax removes it.
        scores = (lang.query(text) @ lang.key.weight) @ levels.transpose(2, 3)
        seen = (scores * lang.scale + image_padding[:, None, None]).softmax(dim=-1) @ levels
        scores = vis.query(levels) @ vis.key(text).transpose(2, 3)
        heard = (scores * vis.scale + text_padding[:, None, None]).softmax(dim=-1) @ vis.value(text)
        return (
            self.lang_liner(self.lang_output(text, lang.value(seen))),
            self.vis_liner(self.vis_output(levels, heard)),
        )
