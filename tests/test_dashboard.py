"""The dashboard, in a real browser."""

import http.client
import json
import re
import shutil
import time
import urllib.request
from contextlib import closing, suppress

import psutil
import pytest
from playwright.sync_api import expect

from drivewatch.settings import load_settings
from drivewatch_guard import Guard
from drivewatch_pipeline.table import node_table
from drivewatch_services.dashboard.server import PageServer
from guard_support import external
from support import FOG_ON_ONE_CAMERA, TWO_BY_TWO, cli, eventually, observe

MARKUP = "<img src=x onerror=alert(1)>"


def test_it_shows_an_alarm_a_dead_service_and_its_own_staleness(page, start, config, tmp_path, defaults):
    shutil.copytree(defaults.bundle_path, tmp_path / "bundle")
    manifest = tmp_path / "bundle" / "manifest.json"
    fields = json.loads(manifest.read_text().replace('"rain"', json.dumps(MARKUP)))
    manifest.write_text(json.dumps(fields | {"checksum": None}))
    (tmp_path / "wet.toml").write_text("lead_car = true\n[[episodes]]\nstart_s = 4\nset = { rain = 0.9 }\n")
    run = start("up", "--config", config, "--bundle", tmp_path / "bundle", "--scenario", tmp_path / "wet.toml")
    services, url = run.services(), load_settings(config).dashboard.url
    page.goto(url)
    expect(page.locator("#scene")).to_have_text(f"SceneALARM{MARKUP}")
    expect(page.locator("#car strong")).to_have_text("slowed")
    entry = page.locator("#alarms li", has_text="scene, since 4.")
    expect(entry.locator("img")).to_have_js_property("naturalWidth", 640)
    expect(page.locator("#plots figure")).to_have_count(
        9 + len(page.request.get(f"{url}state").json()["topics"]["steering.verdict"]["channels"])
    )
    expect(page.locator("#plots figure[data-tone=bad]").first).to_be_visible()
    expect(page.locator("#services tr", has_text="scene-monitor").locator("meter")).to_have_attribute("max", "30")
    assert (
        page.evaluate(
            "new Set(document.querySelector('#camera canvas').getContext('2d').getImageData(0, 0, 900, 500).data).size"
        )
        > 100
    )

    redness = """() => {
        const canvas = document.querySelector('#camera canvas');
        const [red, , blue] = canvas.getContext('2d').getImageData(0, 0, canvas.width, 100).data
            .reduce((sums, value, index) => (sums[index % 4] += value, sums), [0, 0, 0, 0]);
        return red / blue > 0.85;
    }"""
    page.wait_for_function(redness)  # the blue sky is tinted where the verdict's grid calls it unfamiliar

    services["bridge"].suspend()
    expect(page.locator("#camera")).to_contain_text("No frame for")
    expect(page.locator("#scene strong")).to_have_text("unavailable")
    expect(page.locator("#services tr", has_text="bridge")).to_contain_text("dead")
    run.end()
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#health strong")).to_have_text("unavailable")
    assert all(each.startswith((url, "data:")) for each in page.fetched)


@pytest.mark.parametrize(
    ("objects", "tiles"),
    [("never", {"#scene": "scene-monitor", "#health": "health"}), ("always", {"#objects": "object-checker"})],
)
def test_a_tile_is_not_green_once_its_service_is_late(page, start, config, objects, tiles):
    # No service may be late by itself on a busy machine.
    budgets = "".join(f"{spec.name} = 1000\n" for spec in node_table(load_settings()) if spec.answer)
    config.write_text(f'{config.read_text()}[budgets_ms]\n{budgets}[objects]\nrun = "{objects}"\n')
    services = start("up", "--config", config, "--scenario", "nominal").services()
    page.goto(load_settings(config).dashboard.url)

    def as_if_just_heard(route):
        """Lateness shows only until the silence does, for half a second. This keeps it in view, however slow we are."""
        state = route.fetch().json()
        for message in state["topics"].values():
            message |= {"age_s": 0} | ({"state": "clear"} if "state" in message else {})
        route.fulfill(json=state)

    for tile, service in tiles.items():
        page.route("**/state*", as_if_just_heard)
        expect(page.locator(f"{tile} strong")).to_have_text("clear")
        page.unroute_all(behavior="wait")
        services[service].suspend()
        expect(page.locator(tile)).to_contain_text("silent for")
        page.route("**/state*", as_if_just_heard)
        expect(page.locator(tile)).to_contain_text("not answering")
        page.unroute_all(behavior="wait")
        with suppress(psutil.NoSuchProcess):  # the launcher may have replaced it
            services[service].resume()


def test_an_error_in_the_dashboards_server_is_reported(config, caplog):
    settings = load_settings(config).dashboard
    with closing(PageServer(settings, lambda _: 1 / 0, str)) as server:
        with pytest.raises(OSError):
            urllib.request.urlopen(f"{settings.url}state")
        assert "ZeroDivisionError" in server.problem and eventually(lambda: "ZeroDivisionError" in caplog.text)


def test_it_answers_only_reads_from_its_own_page(start, config):
    start("run", "proxy", "--config", config)
    start("run", "dashboard", "--config", config).says("is ready")
    port = load_settings(config).dashboard.port

    def status(path="/state", method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status

    assert status() == status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    assert status(Host="example.test") == status(Host="localhost.example.test") == 403
    assert status(Origin="http://example.test") == status(Origin="null") == 403
    assert (status(method="POST"), status("/../board.py"), status("/alarms/1")) == (405, 404, 404)
    assert "needs its own dashboard.port" in cli("run", "dashboard", "--config", config, ok=False).stderr


def test_each_camera_has_a_button_and_its_own_vehicles_tiles(page, start, config, tmp_path):
    config.write_text(config.read_text() + TWO_BY_TWO)
    (tmp_path / "fog.toml").write_text(FOG_ON_ONE_CAMERA)
    start("up", "--config", config, "--scenario", tmp_path / "fog.toml").services()
    page.goto(load_settings(config).dashboard.url)
    page.get_by_role("button", name="van/second: alarm").click()
    expect(page.locator("#scene strong")).to_have_text("ALARM")
    expect(page.locator("#alarms li", has_text="van/second, scene").first).to_be_visible()
    page.get_by_role("button", name="ego/second: clear").click()
    expect(page.locator("#scene strong")).to_have_text("clear")
    expect(page.locator("#streams [aria-pressed=true]")).to_contain_text("ego/second")


WATCH = """() => {
    window.seen = { places: new Set(), news: [] };
    const parts = () => [...document.querySelectorAll('.tile, section')].map((node) => node.getBoundingClientRect());
    setInterval(() => seen.places.add(parts().map((box) => [box.top + scrollY, box.height]).join()), 30);
    const news = document.querySelector('[role=status]');
    new MutationObserver(() => seen.news.push(news.textContent)).observe(news, { childList: true });
}"""


def test_the_list_stays_right_through_interruptions_and_readable_after_the_end(page, start, config, tmp_path):
    config.write_text(f'{config.read_text()}[objects]\nrun = "never"\n')
    (tmp_path / "wet.toml").write_text("[[episodes]]\nstart_s = 2\nset = { rain = 0.9 }\n")
    run = start("up", "--config", config, "--scenario", tmp_path / "wet.toml")
    services, alarms = run.services(), page.locator("#alarms li.alarm", has_text="scene,")
    page.set_viewport_size({"width": 800, "height": 800})
    page.goto(load_settings(config).dashboard.url)
    expect(alarms).to_contain_text(re.compile(r"rain.*scene, since 2\.\d s, for [2-9]"))
    expect(page).to_have_title("ALARM · drivewatch")
    page.evaluate(WATCH)
    alarms.locator("button").focus()

    services["scene-monitor"].kill()
    expect(page.locator("#alarms li.outage", has_text=re.compile("scene.*lasted"))).to_be_visible()
    services["bridge"].suspend()
    expect(alarms).to_contain_text("not judged now")
    services["bridge"].resume()
    expect(alarms).not_to_contain_text("not judged now")
    services["dashboard"].kill()
    expect(page.locator("#alarms li.outage", has_text="the dashboard was not running")).to_be_visible()
    expect(alarms).to_have_text([re.compile(r"since 2\.\d s, for [\d.]+ s$")])
    expect(alarms.locator("button")).to_be_focused()
    assert len(page.evaluate("[...seen.places]")) == 1, "nothing has moved or changed its size"
    news = page.evaluate("seen.news")
    assert any("Scene: unavailable." in each for each in news) and not re.search(r"\d", "".join(news))
    page.mouse.wheel(0, 5000)
    for tile in page.locator(".tile").all():
        expect(tile).to_be_in_viewport(ratio=1)

    run.services()["bridge"].kill()  # its successor begins a new run
    expect(page.locator("#alarms li.run")).to_have_text([re.compile("^This run"), re.compile("^An earlier run")])
    expect(alarms).to_have_text([re.compile("since 2"), re.compile("at least .* its end was not seen")])
    run.end()
    expect(page.locator("#offline")).to_be_visible()
    expect(page).to_have_title("unavailable · drivewatch")
    expect(page.locator("#alarms")).to_have_css("opacity", "1")
    alarms.last.locator("button").press("Enter")
    expect(page.locator("dialog img")).to_have_count(3)
    expect(page.locator("dialog .plots figure[data-tone=bad]").first).to_be_visible()
    page.keyboard.press("Escape")
    expect(alarms.last.locator("button")).to_be_focused()


def test_a_slow_source_keeps_its_boxes_and_a_frozen_one_shows_its_evidence(page, start, config):
    address, url = external(config), load_settings(config).dashboard.url
    config.write_text(config.read_text().replace('[objects]\nrun = "never"\n', ""))
    start("up", "--config", config).says("Running: ")
    page.goto(url)
    frames = [each.frame for each in observe(seconds=1, lead_car=True)]
    with Guard(address, channels="bgr", timeout_s=5) as guard:

        def state_after(frame, time_s, wait_s):
            guard.step({"front": frame.jpeg}, time=time_s, speed_mps=10)
            time.sleep(wait_s)
            return page.request.get(f"{url}state").json()

        ticks = iter(range(10**6))
        eventually(lambda: state_after(frames[(tick := next(ticks)) % 20], tick / 20, 0.2)["boxed"])
        slow = [state_after(frames[(tick := next(ticks)) % 20], tick / 20, 1.2) for _ in range(3)]
        assert all(state["boxed"] and state["gridded"] for state in slow)
        assert len([entry for entry in slow[-1]["alarms"] if entry["reasons"] == ["no frames are arriving"]]) <= 2

        def shows_frozen():
            state_after(frames[0], next(ticks) / 20, 0.1)
            return "Frozen: the same picture for" in page.locator("#camera mark").text_content()

        eventually(shows_frozen)
    expect(page.locator("#plots figure[data-tone=bad]", has_text="m unchanged")).to_be_visible()
