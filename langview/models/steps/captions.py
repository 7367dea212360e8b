"""The caption head: an LSTM that is shown its step at every word."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from langview.models.steps.vocabulary import END, FIRST_WORD, MAX_WORDS, UNKNOWN

PADDING = -1


class CaptionHead(nn.Module):
    def __init__(self, width: int, words: int, dropout: float) -> None:
        super().__init__()
        self.subject = nn.Linear(2 * width, width)
        self.embedding = nn.Embedding(FIRST_WORD + words, width)
        self.lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.out = nn.Linear(width, FIRST_WORD + words)

    def losses(self, subjects: Tensor, sentences: Tensor) -> Tensor:
        """Give the cross-entropy of each word of `sentences`, which is steps x words, filled up with PADDING."""
        subjects = self.subject(subjects)[:, None]
        before = self.embedding(functional.pad(sentences[:, :-1], (1, 0), value=END).clamp(min=END))
        states = self.lstm(torch.cat([before, subjects.expand_as(before)], -1))[0] + subjects
        spoken = sentences != PADDING
        return functional.cross_entropy(self.out(self.dropout(states[spoken])), sentences[spoken], reduction="none")

    def write(self, subjects: Tensor) -> list[list[int]]:
        """Take the likeliest word each time."""
        subjects, state = self.subject(subjects)[:, None], None
        written = [torch.full((len(subjects), 1), END, device=subjects.device)]
        ended = written[0] != END
        while len(written) <= MAX_WORDS and not ended.all():
            output, state = self.lstm(torch.cat([self.embedding(written[-1]), subjects], -1), state)
            logits = self.out(output + subjects)
            logits[..., UNKNOWN] = -torch.inf
            written.append(logits.argmax(-1))
            ended |= written[-1] == END
        return torch.cat(written, 1)[:, 1:].tolist()
