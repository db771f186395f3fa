from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.search import ctc, host
from kasr.search.alignment import best_path
from kasr.search.hotwords import Hotwords
from tests.search import truth

quick = settings(max_examples=25, derandomize=True, deadline=None)


def beam(library, log_probs, lengths, beams, *guides):
    start = ctc.Prefixes.empty(host, len(lengths), beams, guides)
    arrays = (log_probs, np.array(lengths, np.int32), start, guides)
    prefixes, tokens, _ = truth.run(library, ctc.prefix_beam, *arrays)
    scores = np.logaddexp(prefixes.blank, prefixes.label) + prefixes.guided.final_boost(
        host, guides
    )
    return list(map(truth.as_dict, tokens, scores))


def textbook_beam(log_probs, beams):
    kept = {(): (0.0, -np.inf)}
    for frame in log_probs.astype(np.float64):
        grown = defaultdict(lambda: np.full(2, -np.inf))
        top = 1 + np.argsort(-frame[1:])[:beams]
        for text, (blank, label) in kept.items():
            total = np.logaddexp(blank, label)
            stay = [total + frame[0], label + frame[text[-1]] if text else -np.inf]
            grown[text] = np.logaddexp(grown[text], stay)
            for token in range(1, len(frame)):
                if token in top or (*text, token) in kept:
                    score = (blank if text[-1:] == (token,) else total) + frame[token]
                    grown[(*text, token)][1] = np.logaddexp(grown[(*text, token)][1], score)
        kept = dict(sorted(grown.items(), key=lambda item: -np.logaddexp(*item[1]))[:beams])
    return {text: np.logaddexp(*scores) for text, scores in kept.items()}


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_greedy_takes_the_likeliest_path(library):
    log_probs, lengths = truth.posteriors(0, 4, 6, 3), np.array([6, 4, 1, 0], np.int32)
    found = truth.run(library, ctc.greedy, log_probs, lengths)
    for row, length in enumerate(lengths):
        path, score = max(truth.all_paths(log_probs[row, :length]), key=lambda pair: pair[1])
        expected = {truth.collapse(path): pytest.approx(score, abs=1e-5)}
        assert truth.as_dict(found.tokens[row], found.scores[row]) == expected


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_a_wide_beam_finds_every_text_with_its_probability(library):
    log_probs, lengths = truth.posteriors(1, 4, 6, 3), [6, 3, 1, 0]
    for row, found in enumerate(beam(library, log_probs, lengths, 64)):
        assert found == pytest.approx(truth.ctc_texts(log_probs[row, : lengths[row]]), abs=1e-4)


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_a_narrow_beam_keeps_what_the_textbook_keeps_in_any_batch(library):
    log_probs, lengths = truth.posteriors(2, 3, 60, 9), [60, 7, 41]
    for row, found in enumerate(beam(library, log_probs, lengths, 4)):
        assert found == pytest.approx(textbook_beam(log_probs[row, : lengths[row]], 4), abs=1e-3)


@quick
@given(st.integers(0, 999), st.integers(1, 11))
def test_a_search_can_be_taken_up_again(seed, cut):
    log_probs, prefixes, texts = truth.posteriors(seed, 1, 12, 4), None, [()] * 5
    for part in np.split(log_probs, [cut], axis=1):
        prefixes, gained, origins = ctc.prefix_beam(
            host, part, np.array([part.shape[1]]), prefixes or ctc.Prefixes.empty(host, 1, 5)
        )
        texts = [(*texts[o], *t[t > 0]) for o, t in zip(origins[0], gained[0], strict=True)]
    assert texts == list(beam("host", log_probs, [12], 5)[0])


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_hotwords_add_their_bonus_for_each_occurrence_and_no_more(library):
    patterns, log_probs = [(1, 2), (1, 2, 1), (2, 2)], truth.posteriors(3, 1, 6, 3)
    expected = {
        text: score + sum(0.5 * len(p) * truth.occurrences(text, p) for p in patterns)
        for text, score in truth.ctc_texts(log_probs[0]).items()
    }
    found = beam(library, log_probs, [6], 64, Hotwords.of_patterns(patterns, 3, 0.5))[0]
    assert found == pytest.approx(expected, abs=1e-4)


@quick
@given(st.integers(0, 999), st.integers(0, 5), st.lists(st.integers(1, 2), max_size=4))
def test_alignment_is_the_best_path_that_spells_the_text(seed, time, text):
    log_probs = truth.posteriors(seed, time, 3)
    paths = [pair for pair in truth.all_paths(log_probs) if truth.collapse(pair[0]) == tuple(text)]
    path = best_path(log_probs, text)
    if paths:
        assert tuple(path) == max(paths, key=lambda pair: pair[1])[0]
    else:
        assert path is None
