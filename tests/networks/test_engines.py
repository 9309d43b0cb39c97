from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from torch.utils._python_dispatch import TorchDispatchMode

from sweep.config.training import TrainingSettings
from sweep.networks import forward
from sweep.networks.batch import NetworkBatch, TrainingStatus
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.layout import Layout
from sweep.networks.optimizers import full_batch

TRAINING_BY_ENGINE = {"cpu": {}, "torch": {"engine": "torch"}}
if torch.cuda.is_available():
    TRAINING_BY_ENGINE["cuda"] = {"engine": "torch", "device": "cuda"}
ENGINES = pytest.mark.parametrize("engine", TRAINING_BY_ENGINE)


def make_data(row_count=203, seed=0):
    random = np.random.default_rng(seed)
    indicators = (random.random((row_count, 4)) < [0.1, 0.9, 0.5, 0.02]) - 0.3
    inputs = np.column_stack([random.normal(size=(row_count, 3)), indicators]).astype(np.float32)
    outcome = random.random(row_count) < forward.sigmoid(inputs[:, 0] + inputs[:, 1] * inputs[:, 2] - 0.5)
    return inputs, outcome.astype(np.int8)


def make_engine(engine, inputs, outcome, batch_invariant=True, **settings):
    training = TrainingSettings(**TRAINING_BY_ENGINE[engine], **settings)
    return get_engine_provider(training).create_engine(inputs, outcome, batch_invariant)


def make_batch(hidden, network_count, row_count=203, decay=(1, 20)):
    random, layout = np.random.default_rng(1), Layout(7, hidden)
    return NetworkBatch(
        layout,
        random.normal(0, 0.7, (network_count, layout.weight_count)).astype(np.float32),
        np.geomspace(*decay, network_count),
        random.random((network_count, 7)) < 0.8,
        random.poisson(1.0, (network_count, row_count)).astype(np.float32),
    )


def compute_reference_gradient(batch, network, flat_weights, inputs, outcome, loss, activation):
    """Return the objective of `NetworkBatch` and its gradient, by float64 autograd and with no code of the engines."""
    weights = torch.tensor(flat_weights, dtype=torch.float64, requires_grad=True)
    mask = torch.tensor(batch.input_mask[network])
    activations, start, squared_norm = torch.tensor(inputs, dtype=torch.float64) * mask, 0, 0
    for depth, fan_out in enumerate((*batch.layout.hidden, 1)):
        if depth:
            activations = torch.tanh(activations) if activation == "tanh" else torch.sigmoid(activations)
        size = (activations.shape[1] + 1) * fan_out
        layer = weights[start : start + size].reshape(-1, fan_out)
        squared_norm = squared_norm + ((layer[:-1] if depth else layer[:-1][mask]) ** 2).sum()
        activations, start = activations @ layer[:-1] + layer[-1], start + size
    target, sample_weights = torch.tensor(outcome, dtype=torch.float64), torch.tensor(batch.sample_weights[network])
    if loss == "cross_entropy":
        losses = torch.nn.functional.binary_cross_entropy_with_logits(activations[:, 0], target, reduction="none")
    else:
        losses = (torch.sigmoid(activations[:, 0]) - target) ** 2
    objective = ((sample_weights * losses).sum() + batch.decay[network] / 2 * squared_norm) / sample_weights.sum()
    objective.backward()
    return objective.item(), weights.grad.numpy()


@ENGINES
@pytest.mark.parametrize("hidden", [(), (1,), (5,), (19,), (8, 4), (3, 1)])
@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_gradient_matches_autograd(engine, hidden, loss, activation):
    inputs, outcome = make_data()
    batch = make_batch(hidden, 19)
    objective, gradient = make_engine(engine, inputs, outcome, loss=loss, activation=activation).compute_gradient(batch)
    for network in (0, 7, 15, 18):
        expected = compute_reference_gradient(batch, network, batch.weights[network], inputs, outcome, loss, activation)
        assert objective[network] == pytest.approx(expected[0], rel=3e-6)
        np.testing.assert_allclose(gradient[network], expected[1], atol=2e-6, rtol=1e-5)


@ENGINES
@pytest.mark.parametrize("hidden", [(), *((units,) for units in range(1, 10)), (25,), (8, 4)])
def test_logits_match_float64_with_saturated_units(engine, hidden):
    inputs, outcome = make_data(70)
    inputs[:5] *= 50
    batch = make_batch(hidden, 17)
    expected = forward.compute_logits(batch.layout, batch.weights.astype(float), inputs.astype(float), "tanh")
    actual = make_engine(engine, inputs, outcome).compute_logits(batch.layout, batch.weights)
    np.testing.assert_allclose(actual, expected, atol=3e-5, rtol=1e-5)


@ENGINES
@pytest.mark.parametrize("optimizer", ["lbfgs", "cg"])
def test_train_without_hidden_layer_matches_logistic_regression(engine, optimizer):
    inputs, outcome = make_data()
    batch = replace(make_batch((), 3), input_mask=None)
    trained = make_engine(engine, inputs, outcome, optimizer=optimizer, tolerance=1e-6).train(batch)
    assert (trained.status == TrainingStatus.CONVERGED).all()
    for weights, decay, sample_weights in zip(trained.weights, batch.decay, batch.sample_weights, strict=True):
        reference = LogisticRegression(alpha=decay, tol=1e-10, max_iter=1000)
        reference.fit(inputs.astype(float), outcome, sample_weights)
        np.testing.assert_allclose(weights, np.append(reference.coef_, reference.intercept_), atol=3e-4)


@ENGINES
@pytest.mark.parametrize("optimizer", ["lbfgs", "cg"])
@pytest.mark.parametrize("hidden", [(4,), (4, 3)])
def test_train_converges_to_local_minimum(engine, optimizer, hidden):
    inputs, outcome = make_data()
    batch = make_batch(hidden, 2, decay=(1, 2))
    trained = make_engine(engine, inputs, outcome, optimizer=optimizer, iterations=2000).train(batch)
    assert (trained.status == TrainingStatus.CONVERGED).all()
    for network, weights in enumerate(trained.weights):
        refined = minimize(
            lambda flat_weights, network=network: compute_reference_gradient(
                batch, network, flat_weights, inputs, outcome, "cross_entropy", "tanh"
            ),
            weights.astype(float),
            jac=True,
            method="L-BFGS-B",
        )
        assert trained.objective[network] == pytest.approx(refined.fun, rel=1e-4)
        assert not weights[~batch.layout.get_weight_mask(batch.input_mask[network])].any()


@pytest.mark.parametrize("optimizer", ["lbfgs", "cg", "sgd"])
def test_train_is_bitwise_independent_of_batch(optimizer):
    inputs, outcome = make_data()
    batch = replace(make_batch((5,), 37), step_size=np.linspace(0.01, 0.2, 37), epochs=np.arange(1, 38))
    engine = make_engine("cpu", inputs, outcome, optimizer=optimizer)
    batch_result = engine.train(batch)
    for network in (0, 16, 21, 36):
        single_result = engine.train(batch[network : network + 1])
        assert single_result.weights.tobytes() == batch_result.weights[network].tobytes()
        assert single_result.iterations[0] == batch_result.iterations[network]


@ENGINES
def test_train_isolates_non_finite_network(engine):
    inputs, outcome = make_data()
    batch = make_batch((3,), 20)
    expected = make_engine(engine, inputs, outcome, iterations=20).train(batch)
    batch.weights[1, -1] = np.nan
    actual = make_engine(engine, inputs, outcome, iterations=20).train(batch)
    assert np.flatnonzero(actual.status == TrainingStatus.NOT_FINITE).tolist() == [1]
    np.testing.assert_array_equal(np.delete(actual.weights, 1, 0), np.delete(expected.weights, 1, 0))


@pytest.mark.parametrize("engine", list(TRAINING_BY_ENGINE)[1:])
def test_torch_compaction_matches_cpu_engine(engine, monkeypatch):
    monkeypatch.setattr("sweep.networks.engines.torch.engine.MIN_PRODUCTS_TO_COMPACT", {"cpu": 0, "cuda": 0})
    batch = make_batch((2,), 40, decay=(1, 100))
    expected, actual = (make_engine(item, *make_data(), tolerance=3e-3).train(batch) for item in ("cpu", engine))
    assert expected.iterations.max() > np.median(expected.iterations) + 5
    np.testing.assert_array_equal(actual.iterations, expected.iterations)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=2e-3)


@pytest.mark.parametrize("optimizer", ["lbfgs", "cg"])
@pytest.mark.parametrize("hidden", [(), (4, 3)])
def test_torch_step_launches_fixed_kernels_without_host_sync(optimizer, hidden, monkeypatch):
    """Both properties are required to capture a CUDA graph."""
    evaluations, take_step = [], full_batch.take_step

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            evaluations[-1].append((function.__name__, *(item for item in arguments if isinstance(item, int | float))))
            return function(*arguments, **(keywords or {}))

    def record_step(*arguments):
        evaluations.append([])
        with Recorder():
            return take_step(*arguments)

    monkeypatch.setattr(full_batch, "take_step", record_step)
    make_engine("torch", *make_data(), optimizer=optimizer, iterations=12).train(make_batch(hidden, 3))
    assert len(evaluations) >= 10
    assert all(evaluation == evaluations[0] for evaluation in evaluations)
    assert not {name.split(".")[0] for name, *_ in evaluations[0]} & {"_local_scalar_dense", "nonzero", "lift_fresh"}


@ENGINES
def test_train_reports_step_limit(engine):
    trained = make_engine(engine, *make_data(), iterations=7).train(make_batch((5,), 3, decay=(0.1, 0.3)))
    assert trained.iterations.tolist() == [7, 7, 7]
    assert (trained.status == TrainingStatus.STEP_LIMIT).all()


@ENGINES
def test_train_converges_with_zero_tolerance(engine):
    trained = make_engine(engine, *make_data(), tolerance=0.0, iterations=20_000).train(make_batch((), 3))
    assert (trained.status == TrainingStatus.CONVERGED).all()
    assert trained.iterations.max() < 500


@ENGINES
def test_sgd_with_one_minibatch_matches_momentum_descent(engine):
    inputs, outcome = make_data(200)
    batch = replace(make_batch((3,), 2, 200), step_size=np.array([0.1, 0.3]), epochs=np.array([5, 9]))
    trained = make_engine(engine, inputs, outcome, optimizer="sgd", batch_rows=200, momentum=0.6).train(batch)
    for network in range(2):
        weights, velocity = batch.weights[network] * batch.layout.get_weight_mask(batch.input_mask[network]), 0
        for _ in range(batch.epochs[network]):
            gradient = compute_reference_gradient(batch, network, weights, inputs, outcome, "cross_entropy", "tanh")[1]
            velocity = 0.6 * velocity - batch.step_size[network] * gradient
            weights = weights + velocity
        np.testing.assert_allclose(trained.weights[network], weights, atol=1e-5)


def test_sgd_early_stopping_selects_same_epoch_on_both_engines():
    inputs, outcome = make_data()
    batch = replace(make_batch((12,), 2, decay=(1e-6, 1e-5)), step_size=np.full(2, 0.05), epochs=np.full(2, 150))
    cpu, torch_result = (
        make_engine(engine, inputs, outcome, optimizer="sgd", early_stopping=0.3).train(batch)
        for engine in ("cpu", "torch")
    )
    assert (cpu.iterations < 100).all()
    np.testing.assert_array_equal(cpu.iterations, torch_result.iterations)
    np.testing.assert_allclose(cpu.weights, torch_result.weights, atol=1e-3)


@pytest.mark.parametrize("network_count", [1, 2, 3, 4, 7, 21])
@pytest.mark.parametrize("hidden", [(), (1,), (5,), (14,), (19,), (8, 4)])
@pytest.mark.parametrize(("loss", "activation"), [("cross_entropy", "tanh"), ("squared_error", "logistic")])
def test_sharded_gradient_matches_batch_invariant_gradient(network_count, hidden, loss, activation):
    batch = make_batch(hidden, network_count)
    expected, actual = (
        make_engine("cpu", *make_data(), batch_invariant, loss=loss, activation=activation).compute_gradient(batch)
        for batch_invariant in (True, False)
    )
    np.testing.assert_allclose(actual[0], expected[0], rtol=3e-6)
    np.testing.assert_allclose(actual[1], expected[1], atol=2e-6, rtol=1e-5)


@pytest.mark.parametrize("network_count", [1, 2, 4, 7])
@pytest.mark.parametrize("optimizer", ["lbfgs", "cg", "sgd"])
def test_sharded_training_matches_batch_invariant_training(network_count, optimizer):
    schedule = {"step_size": np.full(network_count, 0.05), "epochs": np.arange(2, network_count + 2)}
    batch = replace(make_batch((14,), network_count), **schedule)
    expected, actual = (
        make_engine("cpu", *make_data(), batch_invariant, optimizer=optimizer, iterations=8, batch_rows=24).train(batch)
        for batch_invariant in (True, False)
    )
    assert actual.weights.tobytes() != expected.weights.tobytes()  # the sharded path ran
    np.testing.assert_array_equal(actual.iterations, expected.iterations)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-3)


@pytest.mark.parametrize("batch_invariant", [True, False])
@pytest.mark.parametrize(("row_count", "input_count"), [(1, 1), (5, 0), (65, 3), (130, 150), (1100, 7)])
def test_compressed_inputs_reproduce_dense_inputs(batch_invariant, row_count, input_count):
    random = np.random.default_rng(2)
    inputs = random.normal(size=(row_count, input_count)).astype(np.float32).round(1)
    inputs[:, ::3] = (inputs[:, ::3] > 1) - 0.25
    inputs.flags.writeable = False
    outcome, layout = random.random(row_count) < 0.5, Layout(input_count, (3,))
    weights = random.normal(0, 0.2, (1, layout.weight_count)).astype(np.float32)
    batch = NetworkBatch(layout, weights, np.ones(1), np.ones((1, input_count), bool), np.ones((1, row_count)))
    objective, gradient = make_engine("cpu", inputs, outcome, batch_invariant).compute_gradient(batch)
    expected = compute_reference_gradient(batch, 0, weights[0], inputs, outcome, "cross_entropy", "tanh")
    assert objective[0] == pytest.approx(expected[0], rel=3e-6)
    np.testing.assert_allclose(gradient[0], expected[1], atol=2e-6, rtol=1e-5)
