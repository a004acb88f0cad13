"""The dashboard and the report page, in a real browser."""

import http.client
import json
import re
import shutil
import urllib.request
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from drivewatch.settings import load_settings
from drivewatch_pipeline.table import node_table
from drivewatch_services.dashboard.server import PageServer
from support import FOG_ON_ONE_CAMERA, PATIENCE_S, TWO_BY_TWO, cli, decoded, eventually, need, observe, write_video

expect.set_options(timeout=1000 * PATIENCE_S)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(chromium, "Chromium on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.errors, page.fetched = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("request", lambda request: page.fetched.append(request.url))
        yield page
        assert page.errors == []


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
    expect(entry.locator("img")).to_have_js_property("naturalWidth", 160)
    expect(page.locator("#plots figure")).to_have_count(8)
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
    # Health must be able to say `clear` on a busy machine, so no budget may be one that the machine can miss.
    budgets = "".join(
        f"{spec.name} = 1000\n" for spec in node_table(load_settings()) if spec.answer and not spec.interval_s
    )
    config.write_text(f'{config.read_text()}[budgets_ms]\n{budgets}[objects]\nrun = "{objects}"\n')
    services = start("up", "--config", config, "--scenario", "nominal").services()
    page.goto(load_settings(config).dashboard.url)
    for tile, service in tiles.items():
        expect(page.locator(f"{tile} strong")).to_have_text("clear")
        page.evaluate(
            """(id) => { window.texts = []; const node = document.querySelector(id);
            const observer = new MutationObserver(() => texts.push(node.textContent));
            observer.observe(node, {subtree: true, childList: true}) }""",
            tile,
        )
        services[service].suspend()
        expect(page.locator(tile)).to_contain_text("silent for")
        services[service].resume()
        assert any("not answering" in text for text in page.evaluate("texts"))


def test_an_error_in_the_dashboards_server_is_reported(config, caplog):
    settings = load_settings(config).dashboard
    with closing(PageServer(settings, lambda _: 1 / 0, bytes)) as server:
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
    assert (status(method="POST"), status("/../board.py"), status("/alarms/1.jpg")) == (405, 404, 404)
    assert "needs its own dashboard.port" in cli("run", "dashboard", "--config", config, ok=False).stderr


@pytest.mark.parametrize("command", [("replay",), ("evaluate", "--nominal")], ids=str)
def test_a_report_is_one_page_with_each_alarm_beside_a_nominal_frame(page, tmp_path, defaults, command):
    video = tmp_path / f"{MARKUP} $x^$.mp4"
    write_video(video, decoded(observe(seconds=4, episodes=[{"start_s": 1, "end_s": 3, "set": {"fog": 0.5}}])))
    cli(*command, video, "--bundle", defaults.bundle_path, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h2")).to_have_text(str(video))
    alarm = page.locator("article", has_text=re.compile("scene alarm: fog"))
    expect(alarm.locator("figcaption")).to_have_text(
        ["nearest nominal frame", "when it began", "a second later", "where it is unfamiliar"]
    )
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 100)")
    assert page.locator("img.plots").count() == 1
    assert [each for each in page.fetched if not each.startswith("data:")] == [page.url]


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
