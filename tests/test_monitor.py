import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, dense_kpca, normal
from routes import forced_to
from scipy.signal import lfilter
from sklearn.decomposition import PCA

from kcpca import KCKPCA, KernelPCA, KernelPCAMonitor
from kcpca._monitoring.codes import rows_with_codes

MIXING, UNITS = normal(3, 8, seed=9), 10.0 ** np.arange(-3, 5)


def plant(n_rows, seed):
    """Eight sensors in very different units, which three causes drive."""
    return (normal(n_rows, 3, seed) @ MIXING + 0.2 * normal(n_rows, 8, seed + 100) + 50) * UNITS


TRAIN, FRESH = plant(1500, 0), plant(20_000, 1)


@pytest.fixture(scope="module")
def monitor():
    return KernelPCAMonitor(random_state=0).fit(TRAIN)


def alarm_rate(monitor, rows):
    return (monitor.predict(rows) == -1).mean()


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_the_statistics_follow_their_definitions(kernel):
    train, new = TRAIN[:200], FRESH[:50]
    t2, spe = KernelPCAMonitor(KernelPCA(3, kernel=kernel, gamma=0.02)).fit(train).statistics(new)
    X, Y = ((rows - train.mean(axis=0)) / train.std(axis=0, ddof=1) for rows in (train, new))
    K, cross, own = (dense_gram(a, b, kernel, 0.02) for a, b in ((X, X), (Y, X), (Y, Y)))
    values, vectors = dense_kpca(K, 3)
    scores = (cross - K.mean(axis=0)) @ vectors / np.sqrt(values)
    assert_allclose(t2, (scores**2 / values * 199).sum(axis=1), rtol=1e-6)
    centred = own.diagonal() - 2 * cross.mean(axis=1) + K.mean()
    assert_allclose(spe, centred - (scores**2).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "rate"), [(1500, 0.01), (1500, 0.2), (70_000, 0.01), (3000, 0.002)]
)
def test_fresh_rows_alarm_at_the_rate(n_rows, rate):
    monitor = KernelPCAMonitor(false_alarm_rate=rate, random_state=0).fit(plant(n_rows, 2))
    assert rate / 2 <= alarm_rate(monitor, FRESH) <= 2 * rate


def test_limits_allow_for_rows_that_follow_each_other():
    train, later = (lfilter([1], [1, -0.97], normal(n, 20, n), axis=0) for n in (1000, 50_000))
    monitor = KernelPCAMonitor(random_state=0).fit(train)
    shuffled = KernelPCAMonitor(random_state=0).fit(np.random.default_rng(0).permutation(train))
    assert alarm_rate(monitor, later) < alarm_rate(shuffled, later) / 3


def test_the_answers_agree(monitor):
    t2, spe = monitor.statistics(FRESH)
    is_alarm = (t2 > monitor.t2_limit_) | (spe > monitor.spe_limit_)
    assert_array_equal(monitor.predict(FRESH), np.where(is_alarm, -1, 1))
    assert_array_equal(monitor.decision_function(FRESH) < 0, is_alarm)
    assert_allclose(monitor.statistics(FRESH[:1]), [t2[:1], spe[:1]], rtol=1e-8)
    assert_allclose(monitor.contributions(FRESH).sum(axis=1), spe)
    assert_allclose(monitor.contributions(FRESH, "t2").sum(axis=1), t2)


@pytest.mark.parametrize("deviations", [3, 30, 1e12])
@pytest.mark.parametrize("sensor", range(8))
def test_a_biased_sensor_is_found(monitor, sensor, deviations):
    rows = FRESH[:200] + deviations * TRAIN.std(axis=0) * (np.arange(8) == sensor)
    assert alarm_rate(monitor, rows) > 0.9
    assert (monitor.contributions(rows).argmax(axis=1) == sensor).mean() > 0.9
    assert monitor.contributions(rows, "t2").mean(axis=0).argmax() == sensor


@pytest.mark.parametrize(
    "estimator",
    [
        KernelPCA(3),
        KCKPCA(3, kernel="poly", gamma_scale=0.01),
        KCKPCA(3, kernel="cosine"),
        KCKPCA(9, kernel="laplacian", gamma_scale=0.1),
    ],
    ids=repr,
)
def test_other_kernels_find_it_too(estimator):
    monitor = KernelPCAMonitor(estimator, random_state=0).fit(TRAIN[:400])
    rows = FRESH[:200] + 6 * TRAIN.std(axis=0) * (np.arange(8) == 2)
    assert monitor.contributions(rows).mean(axis=0).argmax() == 2


def test_of_twin_sensors_the_one_that_moved_is_blamed():
    train, rows = (np.column_stack([X, X[:, 0]]) for X in (TRAIN, FRESH[:200]))
    rows[:, 8] += 4 * train[:, 8].std()
    shares = KernelPCAMonitor(random_state=0).fit(train).contributions(rows)
    assert (shares.argmax(axis=1) == 8).mean() > 0.9


@pytest.mark.parametrize("value", [0, 0.1, 1.7e9])
def test_a_constant_sensor_alarms_only_when_it_moves(value):
    train, rows = (np.column_stack([X, np.full(len(X), value)]) for X in (TRAIN, FRESH[:2000]))
    monitor = KernelPCAMonitor(random_state=0).fit(train)
    assert alarm_rate(monitor, rows) < 0.03
    assert alarm_rate(monitor, rows.astype(np.float32)) < 0.03
    rows[:, 8] += 1e-4
    assert alarm_rate(monitor, rows) == 1
    assert (monitor.contributions(rows).argmax(axis=1) == 8).all()


@pytest.mark.parametrize(
    "estimator", [KCKPCA(), KCKPCA(0.9, gamma_scale=10), KCKPCA(kernel="cosine")], ids=repr
)
def test_a_far_row_alarms_with_any_kernel(estimator):
    train = np.column_stack([TRAIN[:200], np.zeros(200)])
    monitor = KernelPCAMonitor(estimator, random_state=0).fit(train)
    assert_array_equal(monitor.predict([train[0] * 1e6, train[0] + np.eye(9)[8]]), -1)
    assert alarm_rate(monitor, np.column_stack([FRESH, np.zeros(len(FRESH))])) < 0.04


@pytest.mark.parametrize(
    ("n_rows", "running"),
    [
        (1500, range(320, 325)),
        (1500, range(320, 350)),
        (500, range(210, 240, 3)),
        (100, range(32, 34)),
    ],
)
def test_a_lone_episode_does_not_blind_it(n_rows, running):
    train = np.column_stack([TRAIN[:n_rows], np.isin(np.arange(n_rows), running)])
    rows = train[:300] + 3 * train.std(axis=0) * (np.arange(9) == 2)
    assert alarm_rate(KernelPCAMonitor(random_state=0).fit(train), rows) > 0.9


def test_nor_does_it_blind_a_narrow_kernel():
    train = np.column_stack([TRAIN[:300], np.isin(np.arange(300), range(95, 110))])
    fresh = np.column_stack([FRESH[:4000], np.zeros(4000)])
    monitor = KernelPCAMonitor(KernelPCA(0.99, kernel="rbf")).fit(train)
    assert alarm_rate(monitor, fresh) < 0.025
    assert alarm_rate(monitor, fresh + 4 * train.std(axis=0) * (np.arange(9) == 2)) > 0.9


def four_factors(n_rows, seed):
    return normal(n_rows, 4, seed) @ normal(4, 30, 99) + 0.2 * normal(n_rows, 30, seed + 100)


@pytest.mark.parametrize(
    ("estimator", "n_rows", "n_fits", "rate", "most"),
    [
        (KCKPCA(0.99, gamma_scale=1), 500, 2, 0.01, 0.02),
        (KernelPCA(0.99, kernel="rbf"), 250, 5, 0.01, 0.02),
        (KernelPCA(0.99, kernel="rbf"), 250, 5, 0.001, 0.004),
        (KernelPCA(30, kernel="rbf"), 500, 3, 0.001, 0.004),
    ],
)
def test_a_narrow_kernel_keeps_the_rate_and_finds_faults(estimator, n_rows, n_fits, rate, most):
    fresh, rates = four_factors(4000, 50), []
    faulty = fresh[:300] + 10 * fresh.std(axis=0) * (np.arange(30) == 2)
    for seed in range(n_fits):
        monitor = KernelPCAMonitor(estimator, false_alarm_rate=rate, random_state=seed)
        monitor.fit(four_factors(n_rows, seed))
        rates.append([alarm_rate(monitor, fresh), alarm_rate(monitor, faulty)])
    false_alarms, found = np.mean(rates, axis=0)
    assert rate / 5 < false_alarms < most
    assert found > 0.9


@pytest.mark.parametrize(
    ("n_rows", "dtype", "codes"),
    [
        (5000, float, [(77, 2, -9999)]),
        (5000, np.float32, [(slice(900, 1050), 2, -999.9), (7, 2, 1e30), (4000, 0, 65535)]),
        (5000, float, [(4321, 2, 321.5), (slice(5, None, 50), 5, -12345)]),
        (600, float, [(slice(100, 120), slice(None), -9999)]),
        (600, float, [(slice(100, 120), 2, -1)]),
        (600, float, [(slice(100, 120), 2, 12345)]),
        (600, float, [(slice(400), 2, -9999)]),
        (600, float, [(3, 2, np.finfo(float).max), (9, 2, np.finfo(float).min)]),
        (600, np.float32, [(3, 2, np.finfo(np.float32).min), (9, 3, 9.96921e36)]),
        (600, float, [(3, 2, 4e4), (9, 2, -700), (20, 2, 2e6), (30, 2, 9999), (40, 7, 0)]),
        (30, float, [(3, 2, -9999), (4, 2, 1234)]),
    ],
)
def test_rows_with_codes_are_set_aside(n_rows, dtype, codes):
    train, has_code = plant(n_rows, 3).astype(dtype), np.zeros(n_rows, bool)
    train[:, 7] += 1e7
    for rows, columns, code in codes:
        train[rows, columns], has_code[rows] = code, True
    monitor = KernelPCAMonitor(random_state=0).fit(train)
    assert_array_equal(monitor.set_aside_, np.flatnonzero(has_code))
    assert (monitor.predict(train[has_code]) == -1).all()

    fresh = FRESH[:500] + 1e7 * (np.arange(8) == 7)
    clean = KernelPCAMonitor(random_state=0).fit(train[~has_code])
    assert_allclose(monitor.score_samples(fresh), clean.score_samples(fresh), rtol=1e-6)
    assert alarm_rate(monitor, fresh + 10 * FRESH.std(axis=0) * (np.arange(8) == 2)) > 0.9


@pytest.mark.parametrize(("value", "code"), [(0, -9999), (3.5, 9999), (0, 1e30), (1, -1e6)])
def test_a_code_in_a_constant_sensor(value, code):
    train = np.column_stack([TRAIN[:100], np.full(100, value, float)])
    train[[5, 6], 8] = code
    monitor = KernelPCAMonitor(random_state=0).fit(train)
    assert_array_equal(monitor.set_aside_, [5, 6])
    assert alarm_rate(monitor, train[10:] + 1e-3 * (np.arange(9) == 8)) == 1


def awkward_sensors(n_rows, seed):
    rng = np.random.default_rng(seed)
    noise, is_rare = rng.normal(size=n_rows), np.arange(n_rows) % 100 == 7
    return np.column_stack(
        [
            np.exp(2 * noise),
            rng.standard_t(2, n_rows),
            rng.standard_cauchy(n_rows),
            np.round(np.exp(5 + noise)),
            1e19 * np.exp(noise),
            np.round(999 + 0.4 * noise),
            np.round(1000 + 0.2 * noise),
            1500 * (np.arange(n_rows) == 3),
            65535 * (noise > 0),
            is_rare * rng.exponential(1e4, n_rows),
            ~is_rare * (1000 + noise),
            np.where(is_rare, 100, 2 + 0.01 * noise),
            noise + 500 * is_rare,
        ]
    )


@pytest.mark.parametrize(("n_rows", "n_draws"), [(300, 20), (20_000, 3)])
def test_tails_switches_and_rare_modes_are_not_codes(n_rows, n_draws):
    for seed in range(n_draws):
        assert not len(rows_with_codes(awkward_sensors(n_rows, seed)))


def test_codes_are_found_among_such_sensors():
    X = awkward_sensors(6000, 0)
    X[np.arange(13), np.arange(13)] = -1e30
    X[[20, 21, 22], [7, 10, 12]], X[30, 3] = -9999, -1234567
    assert_array_equal(rows_with_codes(X), [*range(13), 20, 21, 22, 30])


@pytest.mark.parametrize("n_rows", [4, 6, 10, 30])
def test_a_few_ordinary_rows_hold_no_codes(n_rows):
    assert not len(rows_with_codes(normal(n_rows, 2000)))


def test_labels_follow_their_rows(monkeypatch):
    train, fit, follows = TRAIN[:200].copy(), KCKPCA.fit, []
    labels = np.where(train[:, 0] > np.median(train[:, 0]), "high", "low")
    train[[3, 50], 2] = -9999

    def checked_fit(model, X):
        follows.append(X[model.partition == "high", 0].min() > X[model.partition == "low", 0].max())
        return fit(model, X)

    monkeypatch.setattr(KCKPCA, "fit", checked_fit)
    estimator = KCKPCA(3, gamma_scale=0.003, partition=list(labels))
    monitor = KernelPCAMonitor(estimator, random_state=0).fit(train)
    assert follows == [True] * 11
    assert estimator.partition == list(labels)
    assert_array_equal(monitor.estimator_.partition, np.delete(labels, [3, 50]))
    assert alarm_rate(monitor, FRESH) < 0.04


def test_a_pickle_holds_no_rows_but_those_of_its_estimator():
    with forced_to("landmarks"):
        monitor = KernelPCAMonitor(random_state=0).fit(TRAIN)
    own = {name: value for name, value in monitor.__getstate__().items() if name != "estimator_"}
    stored, rows = pickle.dumps(own), monitor._standardiser.standardised(TRAIN)
    is_landmark = np.isin(rows[:, 0], monitor.estimator_.landmarks_[:, 0])
    assert 0 < is_landmark.sum() < len(rows) / 2
    assert_array_equal([value.tobytes() in stored for value in rows[:, 0]], is_landmark)
    assert not any(value.tobytes() in stored for value in TRAIN[:, 0])


def test_with_more_columns_than_rows_the_training_rows_are_normal():
    X = normal(3100, 3) @ normal(3, 300, 1) + normal(3100, 300, 2)
    monitor = KernelPCAMonitor(random_state=0).fit(X[:100])
    assert alarm_rate(monitor, X[:100]) <= 0.03
    assert alarm_rate(monitor, X[100:]) <= 0.03


def test_blame_when_every_component_is_kept():
    shares = (
        KernelPCAMonitor(KernelPCA())
        .fit(normal(500, 6))
        .contributions(normal(99, 6, 1) + 6 * np.eye(6)[2])
    )
    assert (shares.argmax(axis=1) == 2).mean() > 0.9


def test_a_plant_at_rest():
    monitor = KernelPCAMonitor().fit(np.ones((50, 2)))
    assert_array_equal(monitor.predict([[1, 1], [1, 1.001]]), [1, -1])


@pytest.mark.parametrize(
    "change", [lambda X: X * 1e200, lambda X: X * 1e-200, lambda X: X / UNITS + 1.7e9]
)
def test_units_do_not_matter(monitor, change):
    other = KernelPCAMonitor(random_state=0).fit(change(TRAIN))
    assert_allclose(other.score_samples(change(FRESH)), monitor.score_samples(FRESH), rtol=0.02)


@pytest.mark.parametrize("library", [pd, pl])
def test_contributions_come_under_the_column_names(library, monitor):
    frame = library.DataFrame(dict(zip("abcdefgh", TRAIN.T, strict=True)))
    shares = KernelPCAMonitor(random_state=0).fit(frame).contributions(frame[5:9])
    assert list(shares.columns) == list("abcdefgh")
    assert_allclose(shares.to_numpy(), monitor.contributions(TRAIN[5:9]), rtol=1e-3, atol=1e-9)
    assert library is pl or list(shares.index) == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({"false_alarm_rate": 0}, TRAIN, "false_alarm_rate"),
        ({"false_alarm_rate": "1%"}, TRAIN, "false_alarm_rate"),
        ({"estimator": PCA()}, TRAIN, "estimator"),
        ({"estimator": KCKPCA(kernel="sigmoid")}, TRAIN, "sigmoid"),
        ({"estimator": KCKPCA(0)}, TRAIN[:, :2], "n_components"),
        ({}, TRAIN[:3], "3 sample"),
        ({}, np.where(np.eye(9, 8), -9999, TRAIN[:9]), "8 of the 9 rows hold a code"),
        ({"estimator": KCKPCA(partition=[0, 1] * 9)}, TRAIN, "partition.* 1500 rows"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(settings, rows, cause):
    monitor = KernelPCAMonitor(random_state=0).fit(TRAIN[:60])
    before = monitor.score_samples(FRESH[:9])
    with pytest.raises((ValueError, TypeError), match=cause):
        monitor.set_params(**settings).fit(rows)
    assert_array_equal(monitor.score_samples(FRESH[:9]), before)
