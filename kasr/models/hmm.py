"""Hidden Markov models of phones, whose states a network scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.layers.basic import Linear, indices, part_of, serializable
from kasr.layers.emissions import GaussianMixtures, ScaledLikelihoods
from kasr.layers.features import FeatureFrontEnd
from kasr.layers.spec_augment import SpecAugment
from kasr.layers.time_delay import TimeDelayNetwork
from kasr.losses.chain import chain_feasible, chain_loss
from kasr.models.base import SpeechModel
from kasr.recognition.hmm import HMMGeometry
from kasr.search.viterbi import SILENCE, Graph, best_path
from kasr.text import Tokenizer
from kasr.text.lexicon import Lexicon, read_lexicon

Settings = Mapping[str, Any] | None
Tensors = Mapping[str, Tensor]

_STATES_A_PHONE = 3
_MOST_MIXTURE_FRAMES = 300_000


@serializable
class HybridHMM(SpeechModel):
    """An HMM whose states are scored by a network's posteriors over their priors.

    Bourlard and Morgan 1994, "Connectionist Speech Recognition: A Hybrid Approach". A word is a
    chain of three states a phone, and a pause may stand between words. `fit` starts flat, with no
    alignment: its loss sums over all paths through a transcript's states.

    Args:
        tokenizer: The words that the model writes.
        lexicon: Their phones, as a mapping or a CMUdict or Kaldi file. A word's first
            pronunciation is used. With no lexicon, its letters stand for its phones.
        frontend, encoder, spec_augment: Options of `FeatureFrontEnd`, `TimeDelayNetwork` and
            `SpecAugment`. The features are MFCCs unless another kind is named.
        prior_scale: The power of the priors. Lower, and training lets pauses eat into words;
            higher, and words spread into pauses as far as the network hears.

    Example:
        >>> model = HybridHMM(train_tokenizer("word", texts), {"yes": "Y EH S", "no": "N OW"})
    """

    family = "hmm_hybrid"
    loss_parts = ()

    def __init__(
        self,
        tokenizer: Tokenizer,
        lexicon: Lexicon | None = None,
        frontend: Settings = None,
        encoder: Settings = None,
        spec_augment: Settings = None,
        prior_scale: float = 0.35,
        **kwargs: Any,
    ) -> None:
        phones = _pronunciations(tokenizer, lexicon)
        architecture = {
            "lexicon": phones,
            "frontend": (features := {"kind": "mfcc", **(frontend or {})}),
            "encoder": dict(encoder or {}),
            "spec_augment": spec_augment,
            "prior_scale": prior_scale,
        }
        super().__init__(tokenizer, architecture, **kwargs)
        self.frontend = FeatureFrontEnd(**features, **part_of(self, "frontend"))
        self.sample_rate = self.frontend.sample_rate
        names, word_states = _states(phones)
        self._geometry = HMMGeometry(
            sample_rate=self.sample_rate,
            hop=self.frontend.hop,
            window=self.frontend.window,
            frame_width=len(names),
            vocabulary_size=tokenizer.size,
            decoder="hmm",
            ctc_heads=0,
            streams=False,
            state_names=names,
            word_states=word_states,
        )
        masks = {"channel_span": 4, **(spec_augment or {})}
        self.spec_augment = SpecAugment(**masks, **part_of(self, "spec_augment"))
        self.encoder = TimeDelayNetwork(**encoder or {}, **part_of(self, "encoder"))
        self.logits = Linear(len(names), **part_of(self, "logits"))
        self.likelihoods = ScaledLikelihoods(prior_scale, name="likelihoods")
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.encoder.build((None, None, self.frontend.width))
            self.logits.build((None, self.encoder.width))
            self.likelihoods.build((None, None, self.logits.units))

    def call(self, inputs: Tensors, training: bool = False) -> dict[str, Tensor]:
        """Each state's logit and score, `(batch, time, states)`, and their lengths."""
        # A spare window keeps the frames from being none, however short the clip.
        samples = ops.pad(inputs["samples"], [[0, 0], [0, self.frontend.window]])
        frames, lengths = self.frontend(samples, inputs["sample_lengths"])
        frames = self.spec_augment(frames, training=training)
        logits = self.logits(self.encoder(frames, lengths, training=training)[0])
        scores = self.likelihoods(logits, lengths, training=training)
        return {"logits": logits, "scores": scores, "lengths": lengths}

    def row_losses(self, inputs: Tensors, outputs: Tensors) -> tuple[dict[str, Tensor], Tensor]:
        states, counts = self._chains(inputs["tokens"], inputs["token_lengths"])
        lengths, optional = outputs["lengths"], ops.equal(states, SILENCE)
        loss = chain_loss(outputs["scores"], lengths, states, counts, optional)
        return {"loss": loss}, chain_feasible(lengths, counts, optional) & (lengths > 0)

    def _chains(self, tokens: Tensor, token_lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The states of each text, with a pause around each word, and how many they are."""
        words = [(), *self.geometry.states_of(self.tokenizer.tokens[1:])]
        sizes = np.array([len(word) + 1 for word in words], np.int32)
        table = np.array([[*word, *[SILENCE] * (max(sizes) - len(word))] for word in words], "i4")
        batch, length = ops.shape(tokens)
        # A pause is token 0. Each token takes a row of the table, and a sort closes the gaps.
        tokens = ops.pad(ops.cast(tokens, "int32"), [[0, 0], [1, 0]])
        is_said = indices(length + 1) <= ops.cast(token_lengths, "int32")[:, None]
        tokens = ops.where(is_said, tokens, 0)
        in_use = indices(table.shape[1]) < ops.take(sizes, tokens)[..., None]
        in_use = ops.cast(ops.reshape(in_use & is_said[..., None], (batch, -1)), "int32")
        count = ops.shape(in_use)[1]
        order = ops.argsort(indices(count) - count * in_use, axis=1)
        states = ops.reshape(ops.take(table, tokens, axis=0), (batch, -1))
        return ops.take_along_axis(states, order, axis=1), ops.sum(in_use, axis=1)

    def vocabulary_layers(self) -> list[keras.Layer]:
        return []  # Words are in the lexicon alone.

    def with_tokenizer(self, tokenizer: Tokenizer, blocks: int | None = None) -> Self:
        """A copy that writes other words of the lexicon. It needs no training."""
        if blocks is not None:
            raise InputError("An HMM's network keeps all its layers; leave out `blocks`.")
        return super().with_tokenizer(tokenizer)

    def states(self, audio: Any, text: str | None = None, **options: Any) -> list[str]:
        """The Viterbi state of each frame. See `HMMRecognizer.states`."""
        return self.recognizer.states(audio, text, **options)  # type: ignore[attr-defined]

    # The rest is `kasr.recognition.network.Network`: what searches and exports call.

    @property
    def geometry(self) -> HMMGeometry:
        return self._geometry

    def encode(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.call({"samples": samples, "sample_lengths": lengths})
        scores = self.emissions(outputs)
        return scores, scores[..., :0], outputs["lengths"]

    def emissions(self, outputs: Tensors) -> Tensor:
        return outputs["scores"]


@serializable
class TandemHMM(HybridHMM):
    """A GMM-HMM whose features are a network's logits.

    Hermansky, Ellis and Sharma 2000, "Tandem Connectionist Feature Extraction for Conventional HMM
    Systems". The network trains as a hybrid's does, and `fit` ends with `fit_mixtures`.

    Args:
        mixtures: Options of `GaussianMixtures`. The other arguments are `HybridHMM`'s.
    """

    family = "hmm_tandem"

    def __init__(
        self,
        tokenizer: Tokenizer,
        lexicon: Lexicon | None = None,
        mixtures: Settings = None,
        **kwargs: Any,
    ) -> None:
        self._mixture_options = tuple((mixtures or {}).items())
        super().__init__(tokenizer, lexicon, **kwargs)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            super().build(input_shape)
            states = self.logits.units
            self.mixtures = GaussianMixtures(states, **dict(self._mixture_options), name="mixtures")
            self.mixtures.build((None, None, states))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"mixtures": dict(self._mixture_options)}

    def emissions(self, outputs: Tensors) -> Tensor:
        return self.mixtures(outputs["logits"])

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras, and then `fit_mixtures` on the same data."""
        history = super().fit(x, *args, **kwargs)
        self.fit_mixtures([x] if isinstance(x, Mapping) else x)
        return history

    def fit_mixtures(self, batches: Iterable[Any]) -> None:
        """Align each clip with its text by the hybrid's scores, and fit a mixture to each state.

        Only the first 50 minutes are read, so the batches may go on for ever.
        """
        hear = backend.compile(self.call, lambda: self.weights)
        features, states, count = [], [], 0
        for batch in batches:
            inputs = keras.utils.unpack_x_y_sample_weight(batch)[0]
            inputs = {name: np.asarray(value) for name, value in inputs.items()}
            heard = {name: ops.convert_to_numpy(value) for name, value in hear(inputs).items()}
            for row in np.flatnonzero(heard["lengths"]):
                tokens = inputs["tokens"][row, : inputs["token_lengths"][row]]
                words = self.geometry.states_of(self.tokenizer.tokens[i] for i in tokens)
                graph, frames = Graph.chain(words), slice(heard["lengths"][row])
                if (path := best_path(heard["scores"][row, frames], graph)) is not None:
                    features.append(heard["logits"][row, frames].astype(np.float32))
                    states.append(graph.states[path])
                    count += len(path)
            if count >= _MOST_MIXTURE_FRAMES:
                break
        if count < self.logits.units:
            raise InputError(
                f"{count} frames are too few to fit the mixtures of {self.logits.units} states. "
                "If `fit` used up a generator, pass a fresh one to `fit_mixtures`."
            )
        self.mixtures.adapt(np.concatenate(features), np.concatenate(states))


def _pronunciations(tokenizer: Tokenizer, lexicon: Lexicon | None) -> dict[str, str]:
    words = dict.fromkeys(tokenizer.tokens[1:])
    if lexicon is None:
        return {word: " ".join(word.replace(" ", "_")) for word in words}
    known: dict[str, str] = {}
    for written, said in read_lexicon(lexicon).items():
        word = written if written in words else tokenizer.normalize(written)
        # CMUdict's "A." and "'CAUSE" normalise to words that sound otherwise.
        if said and said[0].split() and (word in (written, written.lower()) or word not in known):
            known[word] = said[0]
    if missing := [word for word in words if word not in known]:
        raise InputError(f"The lexicon has no phones for {', '.join(map(repr, missing[:10]))}.")
    return known


def _states(pronunciations: Mapping[str, str]) -> tuple[list[str], dict[str, list[int]]]:
    """The name of each state, and the states of each word."""

    def names_of(phones: Sequence[str]) -> list[str]:
        return [f"{phone}.{i + 1}" for phone in phones for i in range(_STATES_A_PHONE)]

    names = ["silence", *names_of(sorted(set(" ".join(pronunciations.values()).split())))]
    numbers = {name: number for number, name in enumerate(names)}
    return names, {
        word: [numbers[name] for name in names_of(phones.split())]
        for word, phones in pronunciations.items()
    }
