import numpy as np
import pytest

from fastenv.mcts.noise import Noise

NOISE, ROOTS = Noise(np.uint64(0)), 20_000


def distance(first, second):
    """Kolmogorov and Smirnov's. Two samples of 20,000 from one distribution pass 0.022 once in 10,000 times."""
    both = np.concatenate([first, second])
    return abs(np.searchsorted(np.sort(first), both) - np.searchsorted(np.sort(second), both)).max() / len(first)


@pytest.mark.parametrize("alpha", [0.1, 0.3, 1, 20])
def test_dirichlet_noise_is_distributed_as_numpys(alpha):
    drawn = np.exp(NOISE.with_dirichlet(np.zeros((ROOTS, 4), np.float32), 1, alpha))
    expected = np.random.default_rng(0).dirichlet([alpha] * 4, ROOTS)
    for statistic in (lambda p: p[:, 0], lambda p: p[:, 3], lambda p: p[:, 1] - p[:, 2], lambda p: p.min(axis=1)):
        assert distance(statistic(drawn).round(5), statistic(expected).astype(np.float32).round(5)) < 0.022


def test_dirichlet_noise_is_mixed_into_the_priors():
    logits = np.array([[np.log(3), 0, -np.inf], [-np.inf] * 3])
    pure, mixed = (np.exp(NOISE.with_dirichlet(logits, fraction, 1e-30)) for fraction in (1, 0.2))
    assert np.sort(pure).round(6).tolist() == [[0, 0, 1]] * 2
    np.testing.assert_allclose(mixed, 0.8 * np.array([[0.75, 0.25, 0], [1 / 3] * 3]) + 0.2 * pure, atol=1e-6)


def test_gumbel_noise_is_distributed_as_numpys_and_independent():
    drawn, later = NOISE.gumbel((ROOTS, 3), 2), NOISE._replace(turn=1).gumbel((ROOTS, 3), 2)
    expected = np.random.default_rng(0).gumbel(scale=2, size=ROOTS)
    assert max(distance(column, expected) for column in drawn.T) < 0.022
    others = [*drawn.T, later[:, 0], np.roll(drawn[:, 0], 1), Noise(np.uint64(1)).gumbel((ROOTS, 1), 2)[:, 0]]
    assert abs(np.corrcoef(others) - np.eye(6)).max() < 0.03
