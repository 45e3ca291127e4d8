import math

import numpy as np
import pytest
import skdim
import torch
from IsoScore.IsoScore import IsoScore
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity

from evalcore.geometry.isotropy import RunningCovariance, covariance, isoscore
from evalcore.geometry.measures import measure_geometry, twonn


def cloud(count=600, rank=7, width=24, seed=0):
    random = np.random.RandomState(seed)
    points = np.tanh(random.randn(count, rank) @ random.randn(rank, width) / 3) + random.randn(width)
    return points.astype(np.float32)


@pytest.mark.parametrize(("count", "rank"), [(600, 3), (600, 24), (15, 24)])
def test_every_measure_agrees_with_its_reference_implementation(count, rank):
    points = cloud(count, rank)
    found, exact = measure_geometry(torch.from_numpy(points), project=True), points.astype(float)
    components = PCA(svd_solver="full").fit(exact)
    shares = components.explained_variance_ratio_[: count - 1]
    assert found["isoscore"] == pytest.approx(float(IsoScore(exact)), abs=1e-5)
    assert found["dimension"] == pytest.approx(skdim.id.TwoNN().fit(exact).dimension_, rel=1e-5)
    assert found["mean_cosine"] == pytest.approx(cosine_similarity(exact)[np.triu_indices(count, 1)].mean(), abs=1e-5)
    assert found["mean_norm"] == pytest.approx(np.linalg.norm(exact.mean(axis=0)), rel=1e-5)
    assert found["effective_rank"] == pytest.approx(np.exp(-(shares * np.log(shares)).sum()), rel=1e-4)
    np.testing.assert_allclose(found["spectrum"][:count], components.explained_variance_, atol=1e-5)
    np.testing.assert_allclose(found["variances"], exact.var(axis=0, ddof=1), rtol=1e-4)
    np.testing.assert_allclose(np.abs(found["x"]), np.abs(components.transform(exact)[:, 0]), atol=1e-3)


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
