"""The router's environment, and above all that users' text cannot break out of its place there."""

import ast
import re
from urllib.parse import unquote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from setpoint import from_dict
from setpoint.operators.ingress import go, names
from setpoint.operators.ingress.api import Misconfigured
from setpoint.operators.ingress.config_api import APIServerSpec, ProxyStatus
from setpoint.operators.ingress.environment import haproxy_time, router_env
from tests.operators.ingress.builders import PLATFORM, SETTINGS, router

quick = settings(max_examples=60, derandomize=True, deadline=None)
texts = st.text(st.sampled_from(" \"'\\\n\t\r,:%+#$") | st.characters(codec="utf-8"), min_size=1, max_size=20)
QUOTED = r'"(?:[^"\\]|\\.)*"'


def env(**spec):
    return router_env(router(**spec), names.PORTS, None)


def access(**fields):
    return {"access": {"destination": {"type": "Container"}, **fields}}


@quick
@given(texts)
def test_a_format_is_one_quoted_word_that_reads_back(text):
    found = env(logging=access(httpLogFormat=text), httpHeaders={"uniqueId": {"name": "id", "format": text}})
    for value in (found["ROUTER_SYSLOG_FORMAT"], found["ROUTER_UNIQUE_ID_FORMAT"]):
        assert re.fullmatch(QUOTED, value) and value.isprintable()
        assert ast.literal_eval(value) == text


@quick
@given(st.lists(st.tuples(texts, st.none() | texts), min_size=1, max_size=3))
def test_header_actions_split_back_into_their_parts(actions):
    listed = [
        {"name": name, "action": {"type": "Set", "set": {"value": value}} if value else {"type": "Delete"}}
        for name, value in actions
    ]
    found = env(httpHeaders={"actions": {"response": listed}})["ROUTER_HTTP_RESPONSE_HEADERS"]
    assert re.fullmatch(r"[\w.~%+:,-]+", found, re.ASCII)
    assert [[*map(unquote_plus, each.split(":"))] for each in found.split(",")] == [
        [name, value, "Set"] if value else [name, "Delete"] for name, value in actions
    ]


@quick
@given(st.lists(st.text("ab/;= \"'\\", min_size=1, max_size=8), min_size=1, max_size=3))
def test_each_mime_type_stays_one_word(types):
    found = env(httpCompression={"mimeTypes": types})["ROUTER_COMPRESSION_MIME"]
    words = re.findall(rf"{QUOTED}|\S+", found)
    assert [ast.literal_eval(each if each[0] == '"' else f'"{each}"') for each in words] == types


@quick
@given(
    st.lists(st.from_regex(r"[ab]{1,2}(\|[ab]\*)?", fullmatch=True), min_size=1, max_size=3),
    st.text("ab", max_size=3),
)
def test_the_subject_filter_takes_what_any_pattern_takes(patterns, subject):
    given = {
        "clientCertificatePolicy": "Required",
        "clientCA": {"name": "ca"},
        "allowedSubjectPatterns": patterns,
    }
    joined = env(clientTLS=given)["ROUTER_MUTUAL_TLS_AUTH_FILTER"]
    assert bool(re.match(f"^{joined}$", subject)) == any(re.fullmatch(each, subject) for each in patterns)


@quick
@given(st.integers(0, 2**63 - 1) | st.integers(0, 2 * go.SECOND))
def test_a_duration_reads_back_as_it_was_written(length):
    assert go.duration(go.duration_text(length)) == length
    longest = (2**31 - 1) * go.MILLISECOND
    assert go.duration(haproxy_time(length)) == min(length - length % 1000, longest)


@pytest.mark.parametrize("text", ["", "5", "1d", "s", "1 s", "1e3s", "1s\n", "9999999999h"])
def test_what_go_refuses_is_no_duration(text):
    assert go.duration(text) is None


def test_tuning():
    given = {
        "clientTimeout": "1.5m",
        "serverTimeout": "120s",
        "connectTimeout": "1.5ms",
        "tunnelTimeout": "999h",
    }
    given |= {
        "healthCheckInterval": "999ms",
        "reloadInterval": "1h",
        "maxConnections": -1,
        "clientFinTimeout": "0",
    }
    found = env(tuningOptions=given)
    timeouts = [found[f"ROUTER_DEFAULT_{each}_TIMEOUT"] for each in ("CLIENT", "SERVER", "CONNECT", "TUNNEL")]
    assert timeouts == ["90s", "2m", "1500us", "2147483647ms"]
    assert (found["RELOAD_INTERVAL"], found["ROUTER_MAX_CONNECTIONS"]) == ("2m", "auto")
    assert not found.keys() & {"ROUTER_BACKEND_CHECK_INTERVAL", "ROUTER_CLIENT_FIN_TIMEOUT"}
    with pytest.raises(Misconfigured, match=r"tuningOptions\.clientTimeout is '1d'"):
        env(tuningOptions={"clientTimeout": "1d"})


@pytest.mark.parametrize(
    ("own", "wanted"), [(None, "1h"), ("soon", "1h"), ("2d", "2d"), ("90s", "90s"), ("25d", "2147483647ms")]
)
def test_an_invalid_hard_stop_leaves_it_to_the_cluster(own, wanted):
    name = "ingress.operator.openshift.io/hard-stop-after"
    found = env(annotations=own and {name: own}, platform=PLATFORM._replace(annotations={name: "1h"}))
    assert found["ROUTER_HARD_STOP_AFTER"] == wanted


def test_the_clusters_network_proxy_and_profile_reach_the_router():
    modern = from_dict(APIServerSpec, {"tlsSecurityProfile": {"type": "Modern"}})
    platform = PLATFORM._replace(
        cidrs=("10.0.0.0/8", "fd01::/48"), proxy=ProxyStatus(no_proxy="x"), api_server=modern
    )
    found = env(platform=platform, settings=SETTINGS._replace(fips=True))
    assert [found[each] for each in ("ROUTER_IP_V4_V6_MODE", "NO_PROXY", "no_proxy")] == ["v4v6", "x", "x"]
    assert [found[each] for each in ("ROUTER_CIPHERS", "ROUTER_CURVES")] == ["", "secp256r1:secp384r1"]
    assert ["CHACHA" in found[each] for each in ("ROUTER_CIPHERSUITES", "ROUTER_METRICS_TLS_CIPHERS")] == [
        False,
        True,
    ]
    own = env(platform=platform, tlsSecurityProfile={"type": "Old"})
    assert (own["SSL_MIN_VERSION"], own["ROUTER_METRICS_TLS_MIN_VERSION"]) == ("TLSv1.1", "VersionTLS13")
