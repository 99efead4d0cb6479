"""Publishing, through a real broker."""

import json
import time

import pytest

import wearlet
from tests.helpers import wait_until
from tests.rigs.serving import history, serving, serving_here, write_config

pytestmark = pytest.mark.usefixtures("quick_storage")


@pytest.fixture
def source(swinging):
    return wearlet.Source(swinging, speed=4)


def entry_of(retained, wearer):
    entries = [json.loads(text) for topic, text in retained.items() if "/sensor/" in topic]
    return next(entry for entry in entries if entry["device"]["name"] == f"wearlet {wearer}")


def is_available(broker, wearer):
    """As Home Assistant sees it."""
    retained = broker.retained()
    topics = [own["topic"] for own in entry_of(retained, wearer)["availability"]]
    return all(retained[topic] == "online" for topic in topics)


def mentions(broker, wearer):
    return [topic for topic, text in broker.retained().items() if wearer in topic + text]


def is_online(broker, wearer):
    return broker.latest(f"wearlet/{wearer}/availability") == "online"


def test_a_restarted_broker_loses_no_decision_but_a_forgotten_wearers(broker, source):
    ann, bob = "wearlet/ann%2F%23/decision", "wearlet/bob/decision"
    with serving_here({"ann/#": source, "bob": source}, mqtt=broker.settings):
        wait_until(lambda: broker.decisions(ann) and broker.decisions(bob))
        broker.stop()
        before = len(broker.decisions(bob))
        wait_until(lambda: len(history("bob")) > before + 30)
        wearlet.Wearers().forget("bob")
        broker.start()
        wait_until(lambda: len(broker.decisions(ann)) > before + 60)
    wait_until(lambda: len(broker.decisions(ann)) == len(history("ann/#")))
    assert len(broker.decisions(bob)) <= before + 2
    assert mentions(broker, "bob") == []


def test_home_assistant_gets_none_of_an_outages_backlog(broker, swinging):
    with serving_here({"ann": wearlet.Source(swinging)}, mqtt=broker.settings):
        wait_until(lambda: broker.decisions("wearlet/ann/decision"))
        state_topic = entry_of(broker.retained(), "ann")["state_topic"]
        broker.stop()
        stopped_s, count = time.time(), len(history("ann"))
        wait_until(lambda: len(history("ann")) > count + 14)
        back_s = time.time()
        broker.start()
        wait_until(lambda: max(broker.decisions(state_topic)) > back_s)

    def from_the_outage(topic):
        return [t for t in broker.decisions(topic) if stopped_s + 0.5 < t < back_s - 2.5]

    assert from_the_outage("wearlet/ann/decision")
    assert from_the_outage(state_topic) == []


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_one_gateways_end_leaves_the_others_wearers_available(broker, source, tmp_path, ending):
    config = write_config(tmp_path, {"ann": source.location}, tail=broker.config)
    with serving_here({"bob": source}, home=tmp_path / "other", mqtt=broker.settings):
        with serving("--config", config) as gateway:
            wait_until(lambda: is_online(broker, "ann") and is_online(broker, "bob"))
            # Decisions follow the retained messages, so none of those is still on its way.
            wait_until(
                lambda: all(broker.decisions(f"wearlet/{n}/decision") for n in ("ann", "bob"))
            )
            getattr(gateway, ending)()
        wait_until(lambda: ("wearlet/availability", "offline") in broker.messages)
        wait_until(lambda: broker.latest("wearlet/availability") == "online")
        assert (is_available(broker, "ann"), is_available(broker, "bob")) == (False, True)


def test_a_clean_stop_leaves_nothing_online(broker, source):
    with serving_here({"ann": source}, mqtt=broker.settings):
        wait_until(lambda: is_online(broker, "ann"))
    states = {text for topic, text in broker.retained().items() if topic.endswith("availability")}
    assert states == {"offline"}


@pytest.mark.parametrize("planned", [["ann"], ["bob"]])
def test_a_wearer_forgotten_meanwhile_is_cleared_at_the_next_connection(broker, source, planned):
    with serving_here({"ann": source}, mqtt=broker.settings):
        wait_until(lambda: is_online(broker, "ann"))
    wearlet.Wearers().forget("ann")
    assert mentions(broker, "ann")
    with serving_here(dict.fromkeys(planned, source), mqtt=broker.settings):
        wait_until(lambda: not mentions(broker, "ann"))


def test_a_wearer_who_has_moved_to_another_gateway_keeps_their_topics(broker, source, tmp_path):
    wearlet.Wearers().enrol("ann")
    wearlet.Wearers().forget("ann")
    with serving_here({"ann": source}, home=tmp_path / "other", mqtt=broker.settings):
        wait_until(lambda: is_online(broker, "ann"))
        with serving_here({"ann": source, "bob": source}, mqtt=broker.settings):
            wait_until(lambda: is_online(broker, "bob"))
            assert is_available(broker, "ann")
