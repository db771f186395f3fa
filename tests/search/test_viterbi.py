import itertools

import numpy as np
import pytest

from kasr.search.viterbi import SILENCE, Graph, best_path, viterbi
from tests.search.truth import LIBRARIES, posteriors, run

WORDS = [(1, 2), (2, 3, 1), (3, 3)]


def best_alignment(scores, text):
    """The score and the states of the best of all ways to spread a text over the frames."""
    chain = np.array([SILENCE, *(state for word in text for state in (*WORDS[word], SILENCE))])
    needed, time = set(np.flatnonzero(chain)), len(scores)
    paths = itertools.combinations_with_replacement(range(len(chain)), time)
    fitting = [chain[[*path]].tolist() for path in paths if needed <= {*path}]
    return max(((scores[range(time), path].sum(), path) for path in fitting), default=(-np.inf, []))


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_loop_finds_the_best_of_all_texts_and_paths(library):
    texts = [text for count in range(4) for text in itertools.product(range(3), repeat=count)]
    cases = [(posteriors(seed, 8, 4), posteriors(seed + 9, 4, 3) + 2) for seed in range(4)]
    graphs = [Graph.loop(WORDS, grammar) for _, grammar in cases]
    arguments = [(c[0], np.int32(6), graph) for c, graph in zip(cases, graphs, strict=True)]
    found = run(library, lambda xp, *each: [viterbi(xp, *own) for own in each], *arguments)

    for (scores, grammar), graph, (path, score) in zip(cases, graphs, found, strict=True):
        totals = {
            text: best_alignment(scores[:6], text)[0]
            + sum(grammar[before + 1, word] for before, word in itertools.pairwise((-1, *text)))
            for text in texts
        }
        assert score == pytest.approx(max(totals.values()), abs=1e-4)
        assert tuple(word for word, _, _ in graph.spans(path[:6])) == max(totals, key=totals.get)


@pytest.mark.any_backend
@pytest.mark.parametrize("text", [(), (1,), (0, 0), (2, 1), (1, 1, 1)])
def test_a_chain_finds_the_best_alignment_if_there_is_one(text):
    graph, scores = Graph.chain([WORDS[word] for word in text]), posteriors(len(text), 7, 4)
    path, (_, expected) = best_path(scores, graph), best_alignment(scores, text)
    assert ([] if path is None else graph.states[path].tolist()) == expected


@pytest.mark.any_backend
def test_a_word_spans_its_frames_and_not_the_pause_after_it():
    graph = Graph.loop(WORDS, np.zeros((4, 3)))
    path = best_path(10 * np.eye(4, dtype=np.float32)[[0, 1, 1, 2, 1, 2, 0, 0, 3, 3]], graph)
    assert graph.spans(path) == [(0, 1, 4), (0, 4, 6), (2, 8, 10)]
