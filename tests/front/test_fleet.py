"""Rounds with gateways in this process, adoption, and whom the real SuperLink lets in."""

import contextlib
import json
import shutil
import ssl
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

import wearlet
from tests.helpers import wait_until
from tests.rigs.local_fleet import GivenTakes, LocalGrid
from wearlet import demo_data
from wearlet.cli.fleet_demo import prepare_gateway, start_gateway
from wearlet_calibrate.geometry import with_one
from wearlet_calibrate.merging import local_update, merged
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_edge.fleet import deployment, participant
from wearlet_edge.fleet.coordinator import coordinate
from wearlet_edge.fleet.keys import read_key
from wearlet_edge.fleet.terms import DELTA, Terms
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.wearers.store import WearerStore

START = read_bundle(demo_data.FLEET_MODEL)
POPULATION = START.populations[0]
TERMS = Terms(START.manifest.encoder_id, "statistics", 1, None)
CONFIGS = "secaggplus_configs"


@pytest.fixture(scope="module")
def takes():
    runtime = wearlet.load(demo_data.FLEET_MODEL).runtime
    found = {}
    for wearer, _, recording in demo_data.shoulder_recordings():
        found.setdefault(wearer, []).extend(runtime.embed(recording.segments()[0]).takes())
    return found


@pytest.fixture
def gateways(takes, tmp_path):
    def make(wearers="3456", minimum=3, epsilon=None, model=demo_data.FLEET_MODEL):
        return [
            GivenTakes(
                takes[w], Path(shutil.copy(model, tmp_path / w)), WearerStore(), minimum, epsilon
            )
            for w in wearers
        ]

    return make


def merged_in_the_clear(takes, wearers):
    mean = np.mean([local_update(POPULATION, [takes[w]], "statistics") for w in wearers], axis=0)
    return merged(POPULATION, mean, "statistics", len(wearers) / (len(wearers) + 2))


def assert_same_scores(found, expected, embeddings, tolerance=1e-3):
    scores = [with_one(p.whiten(embeddings)) @ p.weights for p in (found, expected)]
    np.testing.assert_allclose(*scores, atol=tolerance)


def stage(message):
    return message.content.config_records.get(CONFIGS, {}).get("stage")


@pytest.mark.parametrize("classes", [("a", "b", "c"), ()])
def test_summed_statistics_give_the_pooled_head(classes):
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(3), 100)
    people = [random.normal(size=(300, 8)) + np.eye(8)[codes] + 0.2 * n for n in range(3)]
    targets = [codes if classes else 60 + 5 * points[:, 0] + points[:, 1] ** 2 for points in people]
    start = Population.fit(classes, people[0], targets[0])
    updates = []
    for points, own in zip(people[1:], targets[1:], strict=True):
        if classes:
            takes = [Take(name, points[own == index]) for index, name in enumerate(classes)]
        else:
            takes = [Take("", points, own)]
        updates.append(local_update(start, [takes], "statistics"))
    found = merged(start, np.mean(updates, axis=0), "statistics", 2 / 3)
    pooled = Population.fit(classes, np.vstack(people), np.concatenate(targets))
    assert_same_scores(found, pooled, people[2], 0.01)
    inputs = with_one(found.whiten(np.vstack(people)))
    np.testing.assert_allclose(found.moments, inputs.T @ inputs / len(inputs), atol=1e-3)


@pytest.mark.parametrize("method", ["statistics", "fedavg", "fedprox"])
def test_an_absurd_wearer_gives_a_bounded_update(takes, method):
    wild = [take._replace(embeddings=take.embeddings * 1e9) for take in takes["3"]]
    assert np.linalg.norm(local_update(POPULATION, [wild], method)) <= 1 + 1e-9


@pytest.mark.parametrize(
    "lost_from", [None, "setup", "share_keys", "collect_masked_vectors", "unmask"]
)
def test_secure_and_plain_aggregation_agree_whenever_one_drops_out(gateways, takes, lost_from):
    lost = set()

    def lose(node, message):
        if node == 13 and lost_from and stage(message) == lost_from:
            lost.add(node)
        return node not in lost

    result, bundle = coordinate(LocalGrid(gateways(), lose), START, takes["7"], TERMS, 3)
    counted = "3456" if lost_from in (None, "unmask") else "345"
    assert (result.participants, bool(lost)) == ([len(counted)], bool(lost_from))
    assert_same_scores(
        bundle.populations[0], merged_in_the_clear(takes, counted), takes["9"][0].embeddings
    )


@pytest.mark.parametrize("method", ["fedavg", "fedprox"])
def test_iterated_methods_help_with_gateways_that_hold_different_classes(gateways, takes, method):
    fleet = gateways()
    for number, gateway in enumerate(fleet):
        gateway.takes = [t for t in gateway.takes if t.label not in POPULATION.classes[number::4]]
        gateway.takes.append(takes["3"][0]._replace(label="my own class"))
    terms = Terms(TERMS.encoder_id, method, 2, None)
    result, bundle = coordinate(LocalGrid(fleet), START, takes["7"] + takes["8"], terms, 3)
    assert result.after > result.before
    assert bundle.populations[0].classes == POPULATION.classes


@pytest.fixture(scope="module")
def traffic(takes, tmp_path_factory):
    """All that one gateway sent in a round, by key, and the update that it had to hide."""
    folder = tmp_path_factory.mktemp("traffic")
    models = [prepare_gateway(folder / wearer, wearer) for wearer in "345"]
    fleet = [participant.Participant(model, WearerStore(model.parent), 3) for model in models]
    grid = LocalGrid(fleet)
    coordinate(grid, START, takes["7"], TERMS, 3)
    sent = {}
    for reply in grid.replies:
        if reply.metadata.src_node_id == 10:
            for record in reply.content.values():
                sent.update(record)
    update = local_update(POPULATION, fleet[0].wearers(), "statistics")
    return SimpleNamespace(sent=sent, update=update)


def test_a_gateway_sends_only_keys_and_masked_numbers(traffic):
    protocol = {"pk1", "pk2", "ctxts", "dsts", "nids", "shares", "masked_params"}
    rest = {key: value for key, value in traffic.sent.items() if key not in protocol}
    assert rest == {"minimum": 3, "num_examples": 1, "code": 0, "message": ""}


def test_a_gateway_does_not_send_its_wearers_name(traffic):
    assert b"wearer 3" not in b"".join([*traffic.sent["ctxts"], *traffic.sent["shares"]])


def test_a_masked_update_looks_like_uniform_noise(traffic):
    from flwr.common import bytes_to_ndarray  # only once its telemetry is off

    masked = bytes_to_ndarray(traffic.sent["masked_params"][1])
    assert abs(np.corrcoef(masked, traffic.update)[0, 1]) < 0.15
    assert 0.45 < masked.mean() / 2**44 < 0.55


def error_reasons(grid, node):
    replies = [reply for reply in grid.replies if reply.metadata.src_node_id == node]
    return [reply.error.reason for reply in replies if reply.has_error()]


def test_an_unexpected_errors_text_stays_on_the_gateway_when_it_is_asked_again(gateways, takes):
    def fail():
        raise OSError("cannot read /home/ann/takes")

    fleet = gateways()
    fleet[0].wearers = fail
    grid = LocalGrid(fleet)
    coordinate(grid, START, takes["7"], TERMS, 3)
    assert error_reasons(grid, 10) == ["it could not answer"] * 2
    assert "/home/ann/takes" in fleet[0].refusal


def test_the_models_path_stays_on_the_gateway_when_adoption_fails(gateways, takes, tmp_path):
    fleet = gateways()
    shutil.copy(demo_data.MODEL, tmp_path / "3")  # replaced while the gateway takes part
    grid = LocalGrid(fleet)
    coordinate(grid, START, takes["7"], TERMS, 3)
    assert error_reasons(grid, 10) == ["it could not adopt the result"]
    assert str(tmp_path / "3") in fleet[0].refusal


@pytest.mark.parametrize(
    ("at", "change", "reason"),
    [
        ("setup", lambda c: c.update(threshold=2), "at least 3"),
        ("setup", lambda c: c.update(mod_range=2), "would not hide"),
        ("unmask", lambda c: c.update(dead_nids=c["active_nids"][:1]), "twice"),
        ("unmask", lambda c: c.update(active_nids=c["active_nids"][:0]), "calls it dropped"),
    ],
)
def test_gateways_refuse_a_coordinator_that_could_single_one_out(
    gateways, takes, at, change, reason
):
    def tamper(node, message):
        if stage(message) == at:
            change(message.content.config_records[CONFIGS])

    fleet = gateways()
    with pytest.raises(wearlet.WearletError, match="dropped out"):
        coordinate(LocalGrid(fleet, tamper), START, takes["7"], TERMS, 3)
    assert all(reason in gateway.refusal for gateway in fleet)


def test_no_secret_is_given_up_for_a_gateway_whose_masking_partners_are_called_dropped(
    gateways, takes
):
    victim, partners, others = 10, [11, 12, 13], [14, 15, 16]

    def tamper(node, message):
        config = message.content.config_records.get(CONFIGS)
        if stage(message) == "collect_masked_vectors" and node == victim:
            shares = dict(zip(config["srcs"], config["ctxts"], strict=True))
            config.update(srcs=partners, ctxts=[shares[partner] for partner in partners])
        if stage(message) == "unmask":
            config.update(active_nids=[victim, *others], dead_nids=partners)

    grid = LocalGrid(gateways("3456789", minimum=4), tamper)
    with pytest.raises(wearlet.WearletError, match="dropped out"):
        coordinate(grid, START, takes["10"], TERMS, 4)
    answered = [reply.content.config_records for reply in grid.replies if reply.has_content()]
    assert sum("shares" in records.get(CONFIGS, {}) for records in answered) < 4
    assert "that it masked with" in grid.participants[victim].refusal


def test_unsuitable_gateways_are_turned_away_with_the_reason(gateways, takes):
    fleet = gateways("345") + gateways("6", model=demo_data.MODEL) + gateways("8", epsilon=1)
    result, _ = coordinate(LocalGrid(fleet), START, takes["7"], TERMS, 3)
    assert result.participants == [3]
    assert "another encoder" in result.turned_away[0]
    assert "epsilon of at most 1" in result.turned_away[1]


def test_no_round_is_held_with_fewer_gateways_than_they_ask_for(gateways, takes):
    with pytest.raises(wearlet.WearletError, match="are needed"):
        coordinate(LocalGrid(gateways("345", minimum=4)), START, takes["7"], TERMS, 3)


def test_a_worse_head_is_neither_published_nor_adopted(gateways, takes):
    fleet = gateways()
    for gateway in fleet:
        gateway.takes = [
            t._replace(label=POPULATION.classes[i % 7]) for i, t in enumerate(gateway.takes)
        ]
    result, _ = coordinate(LocalGrid(fleet), START, takes["7"], TERMS, 3)
    assert not result.published
    assert not any(gateway.outcome.adopted for gateway in fleet)


def test_an_update_beyond_its_bounds_voids_the_round(gateways, takes, monkeypatch):
    as_parameters = participant.ndarrays_to_parameters
    monkeypatch.setattr(participant, "ndarrays_to_parameters", lambda a: as_parameters([a[0] + 1]))
    with pytest.raises(wearlet.WearletError, match="absurd"):
        coordinate(LocalGrid(gateways()), START, takes["7"], TERMS, 3)


def test_the_noise_is_what_the_accountant_asks_for():
    import dp_accounting

    terms = Terms(TERMS.encoder_id, "fedprox", 3, 2.0)
    accountant = dp_accounting.pld.PLDAccountant()
    accountant.compose(dp_accounting.GaussianDpEvent(terms.noise(4) * 4**0.5), 3)
    assert accountant.get_epsilon(DELTA) == pytest.approx(2.0, rel=0.01)


def test_a_private_round_carries_the_agreed_noise(gateways, takes):
    terms = Terms(TERMS.encoder_id, "fedprox", 1, 2.0)
    _, bundle = coordinate(LocalGrid(gateways("345")), START, takes["7"], terms, 3)
    mean = np.mean([local_update(POPULATION, [takes[w]], "fedprox") for w in "345"], axis=0)
    unit = merged(POPULATION, np.ones_like(mean), "fedprox", 1).weights - POPULATION.weights
    noise = (bundle.populations[0].weights - merged(POPULATION, mean, "fedprox", 1).weights) / unit
    assert noise.std() == pytest.approx(terms.noise(3) / 3**0.5, rel=0.2)


def test_a_gateways_key_is_readable_only_by_its_owner(tmp_path, cli):
    printed = cli("fleet", "keys", tmp_path, "--host=127.0.0.1", "--gateways=1").stdout
    assert printed.split() == [str(tmp_path / "gateway-1.key")]
    assert (tmp_path / "gateway-1.key").stat().st_mode & 0o077 == 0


def test_a_gateway_does_not_join_once_its_wearer_has_opted_out(tmp_path, home, cli):
    model = prepare_gateway(home, "3")
    (key,) = wearlet.fleet.make_keys(tmp_path / "keys", "127.0.0.1", 1, deployment.free_port())
    cli("fleet", "opt-out", "wearer 3")
    assert "opted in" in cli("fleet", "join", model, "--key", key, fails=True).stderr


def test_a_wearer_can_opt_in_again(home, cli):
    prepare_gateway(home, "3")
    wearlet.Wearers().opt_out("wearer 3")
    cli("fleet", "opt-in", "wearer 3")
    assert wearlet.Wearers().opted_in() == ["wearer 3"]


@pytest.fixture
def gateway_model(home):
    """The model's file on a gateway with one calibrated wearer."""
    return prepare_gateway(home, "9")


@pytest.fixture
def better_bundle(takes, tmp_path):
    START.with_population(merged_in_the_clear(takes, "3456"), 6).save(tmp_path / "better.wearlet")
    return tmp_path / "better.wearlet"


def test_a_head_that_is_worse_for_the_wearer_is_not_adopted(gateway_model, tmp_path):
    original = gateway_model.read_bytes()
    scrambled = replace(POPULATION, weights=POPULATION.weights[:, ::-1])
    START.with_population(scrambled, 6).save(tmp_path / "worse.wearlet")
    assert not wearlet.fleet.adopt(gateway_model, tmp_path / "worse.wearlet").adopted
    assert gateway_model.read_bytes() == original


def test_a_bundle_with_another_encoder_is_not_adopted(gateway_model):
    with pytest.raises(wearlet.WearletError, match="another encoder"):
        wearlet.fleet.adopt(gateway_model, demo_data.MODEL)


def test_an_adopted_head_is_personalised_afresh(gateway_model, better_bundle, cli):
    old_head = wearlet.load(gateway_model).head("wearer 9")
    printed = cli("fleet", "adopt", gateway_model, better_bundle, "--json").stdout
    assert json.loads(printed)["adopted"]
    adopted = wearlet.load(gateway_model)
    assert not np.array_equal(
        adopted.head("wearer 9").parameters.own_weights, old_head.parameters.own_weights
    )
    assert adopted.head("wearer 9") is not adopted.head()


def test_revert_brings_back_the_bundle_from_before(gateway_model, better_bundle, cli):
    original = gateway_model.read_bytes()
    assert wearlet.fleet.adopt(gateway_model, better_bundle).adopted
    cli("fleet", "revert", gateway_model)
    assert gateway_model.read_bytes() == original


@pytest.fixture(scope="module")
def foreign_run(takes, tmp_path_factory):
    """What happens when a real SuperLink runs another app, with one gateway and one stranger."""
    folder = tmp_path_factory.mktemp("foreign")
    marker = folder / "ran"
    app = {
        "pyproject.toml": deployment.APP.replace(b'"fleet"', b'"other"'),
        "installed.py": f"open({str(marker)!r}, 'w').close()".encode(),
    }
    port = deployment.free_port()
    (key,) = wearlet.fleet.make_keys(folder / "keys", "127.0.0.1", 1, port)
    model = prepare_gateway(folder / "3", "3")
    with contextlib.ExitStack() as stack:
        gateway = stack.enter_context(start_gateway(model, key))
        stack.callback(gateway.terminate)
        grid = stack.enter_context(deployment.coordinating(folder / "keys", 100, 60, app))
        # This key is made after the SuperLink has read which ones to admit.
        (late_key,) = wearlet.fleet.make_keys(folder / "keys", "127.0.0.1", 1, port)
        with start_gateway(model, late_key) as stranger:
            with pytest.raises(wearlet.WearletError) as failure:
                coordinate(grid, START, takes["7"], TERMS, 3)
            stranger_output, _ = stranger.communicate()
        context = ssl.create_default_context(cadata=read_key(key).certificate)
        response = httpx.post(f"https://127.0.0.1:{port}/v1/control/start-run", verify=context)
        wait_until(gateway.poll)
    return SimpleNamespace(
        error=str(failure.value),
        app_ran=marker.exists(),
        stranger_output=stranger_output,
        control_status=response.status_code,
    )


def test_a_gateway_never_runs_another_app(foreign_run):
    assert "only the installed wearlet app" in foreign_run.error
    assert not foreign_run.app_ran


def test_a_gateway_whose_key_was_not_admitted_is_kept_out(foreign_run):
    assert "SuperNode stopped" in foreign_run.stranger_output


def test_flowers_control_routes_are_not_served(foreign_run):
    assert foreign_run.control_status == 403


def test_no_mask_comes_from_flowers_weak_generator(gateways, takes, monkeypatch):
    grid = LocalGrid(gateways("345"))
    monkeypatch.delattr("flwr.common.secure_aggregation.secaggplus_utils.np")
    assert coordinate(grid, START, takes["7"], TERMS, 3)[0].participants == [3]


def test_flower_is_silenced_before_it_is_imported():
    code = (
        "import wearlet_edge.fleet.deployment, flwr.supercore.telemetry as t;"
        "print(t.FLWR_TELEMETRY_ENABLED)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"
