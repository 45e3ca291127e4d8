import math

import numpy as np
import pytest
import skdim
import torch
from IsoScore.IsoScore import IsoScore
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity

from evalcore.hidden_states.isotropy import RunningCovariance, covariance, isoscore
from evalcore.hidden_states.measures import measure_geometry, twonn
from evalcore.hidden_states.similarity import cka
from evalcore.runs.kept_states import pack_states, unpack_states, what_to_keep


def cloud(count=600, rank=7, width=24, seed=0):
    random = np.random.RandomState(seed)
    points = np.tanh(random.randn(count, rank) @ random.randn(rank, width) / 3) + random.randn(width)
    return points.astype(np.float32)


@pytest.mark.parametrize(("count", "rank"), [(600, 3), (600, 24), (15, 24)])
def test_every_measure_agrees_with_its_reference_implementation(count, rank):
    points = cloud(count, rank)
    found, exact = measure_geometry(torch.from_numpy(points), project=True), points.astype(float)
    components = PCA(svd_solver="full").fit(exact)
    assert float(isoscore(covariance(torch.from_numpy(exact)))) == pytest.approx(float(IsoScore(exact)), abs=1e-5)
    assert found["dimension"] == pytest.approx(skdim.id.TwoNN().fit(exact).dimension_, rel=1e-5)
    assert found["mean_cosine"] == pytest.approx(cosine_similarity(exact)[np.triu_indices(count, 1)].mean(), abs=1e-5)
    assert found["mean_norm"] == pytest.approx(np.linalg.norm(exact.mean(axis=0)), rel=1e-5)
    np.testing.assert_allclose(found["spectrum"][:count], components.explained_variance_, atol=1e-5)
    np.testing.assert_allclose(found["variances"], exact.var(axis=0, ddof=1), rtol=1e-4)
    np.testing.assert_allclose(np.abs(found["x"]), np.abs(PCA().fit_transform(exact[:200])[:, 0]), atol=1e-3)


def effective_rank_of(variances):
    return np.exp(stats.entropy(variances))


def test_with_many_points_the_corrected_measures_are_the_plain_ones():
    points = cloud(40_000, 24)
    found = measure_geometry(torch.from_numpy(points))
    assert found["isoscore"] == pytest.approx(float(IsoScore(points.astype(float))), rel=1e-3)
    assert found["effective_rank"] == pytest.approx(effective_rank_of(PCA().fit(points).explained_variance_), rel=1e-3)


@pytest.mark.parametrize("count", [300, 2000])
def test_few_points_give_the_measures_of_their_population(count):
    variances = 1 / (10 + np.arange(256))
    points = np.random.RandomState(0).standard_t(8, (count, 256)) * variances**0.5 + 3
    found = measure_geometry(torch.from_numpy(points).float())
    truth = float(isoscore(torch.from_numpy(np.diag(variances))))
    assert found["isoscore"] == pytest.approx(truth, rel=0.05)
    assert found["effective_rank"] == pytest.approx(effective_rank_of(variances), rel=0.05)
    assert float(IsoScore(points)) < found["isoscore"] * (0.8 if count == 300 else 1)


def test_cka_is_the_unbiased_hsic_of_song_and_others():
    def hsic(x, y):
        n = len(x)
        k, m = (points @ points.T * (1 - np.eye(n)) for points in (x, y))
        return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)

    random = np.random.RandomState(0)
    x = random.randn(80, 200) + 5
    y = x[:, :50] @ random.randn(50, 30) + random.randn(80, 30)
    assert cka(x, y) == pytest.approx(hsic(x, y) / (hsic(x, x) * hsic(y, y)) ** 0.5, abs=1e-5)
    assert cka(x, 3 * x @ stats.ortho_group.rvs(200, random_state=0)) == pytest.approx(1, abs=1e-5)
    assert abs(cka(x, random.randn(80, 200))) < 0.06  # The biased form gives 0.7 here.


@pytest.mark.parametrize(("layers", "width"), [(3, 128), (7, 384), (13, 768), (25, 1024), (33, 4096)])
def test_the_kept_states_take_a_few_megabytes(layers, width):
    count, kept = what_to_keep(layers, width)
    assert kept[-1] == layers - 1
    assert 2 * 2 * count * len(kept) * width < 5.5e6
    points = (np.random.RandomState(0).randn(count, width) + 1e4).astype(np.float32)
    np.testing.assert_allclose(unpack_states(pack_states(points)), points, atol=5e-3)


@pytest.mark.parametrize("directions", [1, 4, 10])
def test_equal_directions_give_the_known_isoscore(directions):
    variances = torch.tensor([2.5] * directions + [0.0] * (10 - directions))
    assert float(isoscore(variances.diag())) == pytest.approx((directions - 1) / 9)


def test_twonn_removes_duplicates_also_those_apart_by_rounding():
    points = torch.from_numpy(cloud())
    assert twonn(torch.cat([points, points[:200], points[:100] * (1 + 1e-7)])) == pytest.approx(twonn(points))


def test_one_repeated_point_has_no_isotropy_or_dimension():
    found = measure_geometry(torch.ones(50, 8))
    assert all(math.isnan(found[name]) for name in ("isoscore", "dimension", "effective_rank"))
    assert found["mean_cosine"] == pytest.approx(1)


def test_covariance_stays_fp32_under_mixed_precision():
    points = torch.from_numpy(cloud()).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = covariance(points)
    np.testing.assert_allclose(found, np.cov(points.double().numpy().T), atol=1e-5)


def test_a_running_covariance_survives_a_large_mean():
    points, running = torch.from_numpy(cloud()) + 300, RunningCovariance()
    for part in points.split([1, 99, 500]):
        running.add(part)
    np.testing.assert_allclose(running.value(), np.cov(points.double().numpy().T), atol=1e-4)
