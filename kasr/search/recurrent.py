"""A recurrent language model, as searches read it."""

from typing import NamedTuple

import numpy as np

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.search import host
from kasr.search.beams import Library
from kasr.text import Tokenizer
from kasr.text.recurrent import RecurrentModel
from kasr.text.tokenizer import is_special

_UNKNOWN_LOGIT = -10.0


def lstm_cell(xp: Library, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The next output and cell, from the input, forget, candidate and output gates side by side."""
    size = gates.shape[-1] // 4
    enter, keep, candidate, show = (gates[..., i * size : (i + 1) * size] for i in range(4))
    cell = xp.sigmoid(keep) * cell + xp.sigmoid(enter) * xp.tanh(candidate)
    return xp.sigmoid(show) * xp.tanh(cell), cell


class RecurrentGuide(NamedTuple):
    """A `Guide`. A state is the next token's log-probabilities, then the LSTM's output and cell.

    Only the beams that survive a step are run through the LSTM. Token 0 starts and ends a text.
    """

    token_gates: Tensor
    """What each token, with the bias, adds to the gates."""
    recurrent_kernel: Tensor
    output_kernel: Tensor
    output_bias: Tensor
    bonuses: Tensor
    """For each token. Without them the model would rather have nothing said."""
    weight: Tensor
    start: Tensor

    @classmethod
    def of(
        cls, model: RecurrentModel, tokenizer: Tokenizer, weight: float, bonus: float
    ) -> "RecurrentGuide":
        """Tokens are matched by name. One that the model lacks is unlikely, and reads as none."""
        ids = {token: i for i, token in enumerate(model.tokenizer.tokens)}
        written = [token for token in tokenizer.tokens if not is_special(token)]
        if len(lacking := [token for token in written if token not in ids]) > len(written) / 2:
            raise InputError(
                f"The language model lacks most of the recogniser's tokens, as {lacking[0]!r}. "
                "Train a RecurrentLM with the recogniser's tokenizer, or use an n-gram model."
            )
        own = np.array([ids.get(token, -1) for token in tokenizer.tokens])
        tensors, known = {k: v.astype(np.float32) for k, v in model.weights.items()}, own >= 0
        embedded = tensors["embedding/embeddings"][own] * known[:, None]
        letters = [max(len(tokenizer.decode([token])), 1) for token in range(tokenizer.size)]
        size = tokenizer.size + 2 * len(tensors["logits/kernel"])
        guide = cls(
            embedded @ tensors["lstm/gates/kernel"] + tensors["lstm/gates/bias"],
            tensors["lstm/recurrence/kernel"],
            tensors["logits/kernel"][:, own] * known,
            np.where(known, tensors["logits/bias"][own], _UNKNOWN_LOGIT),
            np.float32(bonus) * np.array(letters, np.float32),
            np.float32(weight),
            np.zeros(size, np.float32),
        )
        first = guide.advance(host, guide.start[None, None], np.zeros((1, 1, 1), np.int32))
        return guide._replace(start=first[0, 0])

    def extend(self, xp: Library, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens + xp.zeros((*states.shape[:2], 1), "int32")
        scores = xp.take_along_axis(states, tokens, axis=2) + xp.take(self.bonuses, tokens, axis=0)
        return self.weight * scores, tokens[..., None]

    def advance(self, xp: Library, states: Tensor, outcomes: Tensor) -> Tensor:
        (batch, beams, _), (size, vocabulary) = states.shape, self.output_kernel.shape
        memory = xp.reshape(states, (batch * beams, -1))[:, vocabulary:]
        gates = xp.take(self.token_gates, xp.reshape(outcomes, (-1,)), axis=0)
        gates = gates + xp.matmul(memory[:, :size], self.recurrent_kernel)
        output, cell = lstm_cell(xp, gates, memory[:, size:])
        log_probs = xp.log_softmax(xp.matmul(output, self.output_kernel) + self.output_bias)
        return xp.reshape(xp.concatenate([log_probs, output, cell], axis=1), states.shape)

    def finish(self, xp: Library, states: Tensor) -> Tensor:
        return self.weight * states[..., 0]
