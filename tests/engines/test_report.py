"""The page of --report, in headless Chromium."""

import json
import random
import shutil
from pathlib import Path

import h3
import pytest
import shapely
from conftest import geoshard
from playwright.sync_api import sync_playwright

EXAMPLES = Path(__file__).parents[2] / "examples"
TOWNS = EXAMPLES / "towns.geojsonl"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        assert path, "chromium is not installed"
        yield playwright.chromium.launch(executable_path=path, args=QUIET, chromium_sandbox=False)


@pytest.fixture
def report(browser, tmp_path):
    faults = []

    def open_page(*arguments):
        path, shapes = tmp_path / "report.html", tmp_path / "shapes.geojson"
        geoshard(*arguments, "--report", path, "--geojson", shapes)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("console", lambda message: message.type == "error" and faults.append(message))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request))
        page.goto(path.as_uri())
        return drawn(page), json.loads(shapes.read_text())["features"]

    yield open_page
    assert not faults


def drawn(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def tip_of_top_shape(page):
    page.mouse.move(*page.evaluate("[map.places.at(-1).x, map.places.at(-1).y]"))
    return page.inner_text("#tip")


def scatter(folder, lon, lat, degrees, hot=0):
    rng = random.Random(1)
    points = [((rng.gauss(lon, degrees) + 180) % 360 - 180, rng.gauss(lat, degrees)) for _ in range(3000)]
    (folder / "points.csv").write_text("lon,lat\n" + "".join(f"{x},{y}\n" for x, y in points + [(lon, lat)] * hot))
    return folder / "points.csv"


def test_a_city_pans_zooms_and_marks_its_hot_cell(report, tmp_path):
    page, features = report("plan", scatter(tmp_path, 2.35, 48.85, 0.04, hot=1500))
    [hot] = [feature for feature in features if feature["properties"]["hot"]]
    assert shapely.geometry.shape(hot["geometry"]).distance(shapely.Point(2.35, 48.85)) < 1e-5
    assert page.locator(".bar").count() == 24
    assert "% of records" in tip_of_top_shape(page)
    lon, zoom = page.evaluate("[map.lon, map.zoom]")
    assert zoom > 500
    page.mouse.move(400, 300)
    page.mouse.down()
    page.mouse.move(500, 300, steps=3)
    page.mouse.up()
    assert page.evaluate("map.lon") < lon
    page.mouse.wheel(0, -500)
    page.wait_for_function(f"() => map.zoom > {zoom}")
    brightness = "pen.getImageData(2, 400, 1, 1).data[1]"
    light = drawn(page).evaluate(brightness)
    page.emulate_media(color_scheme="dark")
    assert drawn(page).evaluate(brightness) < light


@pytest.mark.parametrize("grid", ["h3", "s2", "quadkey", "geohash"])
def test_territories_meet_across_the_antimeridian(report, tmp_path, grid):
    points, plan = scatter(tmp_path, 179.9, -17, 1), tmp_path / "plan.json"
    page, features = report("plan", points, "--grid", grid, "-o", plan)
    assert abs(page.evaluate("map.lon")) > 178 and page.evaluate("map.zoom") > 40
    assert page.evaluate("new Set(map.places.map((place) => place.shape.properties)).size") == len(features)
    assert [feature["properties"]["partition"] for feature in features] == list(range(12))
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert all(shape.is_valid and 0 < shape.area < 100 for shape in shapes)
    geoshard("produce", points, "--plan", plan, "--to", tmp_path / "topic")
    lines = [line for path in (tmp_path / "topic").glob("partition-*") for line in path.read_text().splitlines()]
    is_inside = [
        shapes[each["partition"]].intersects(shapely.geometry.shape(each["value"]["geometry"]))
        for each in map(json.loads, lines)
    ]
    assert len(is_inside) == 3000 and sum(is_inside) > 2900


@pytest.mark.parametrize(("grid", "resolution"), [("h3", 7), ("s2", 12), ("quadkey", 14), ("geohash", 6)])
def test_a_hash_of_many_cells_shows_those_of_its_sample(report, tmp_path, grid, resolution):
    points = scatter(tmp_path, 179.9, -17, 1)
    _, features = report("plan", points, "--strategy=hash", "--grid", grid, "--resolution", resolution)
    assert len(features) > 1000
    for feature in features:
        shape = shapely.geometry.shape(feature["geometry"])
        assert shape.is_valid and 0 < shape.area < 0.01
        if grid == "h3":
            inside = shape.representative_point()
            assert h3.latlng_to_cell(inside.y, inside.x, resolution) == feature["properties"]["key"]


def test_users_text_stays_text(report, tmp_path):
    (tmp_path / "odd.csv").write_text(f"{MARKUP},lon,lat\n" + f"{MARKUP},1,2\n" * 5)
    page, _ = report("compare", tmp_path / "odd.csv", "--order-by", MARKUP)
    assert f"key: {MARKUP}" in tip_of_top_shape(page)
    assert MARKUP in page.inner_text("#notes") and page.locator("img").count() == 0
    for index in range(page.locator("option").count()):
        page.select_option("#view", index=index)
        assert drawn(page).evaluate("map.places.length") > 0


def test_lakes_show_their_files_and_bytes(report, tmp_path):
    page, predicted = report("lake", "advise", EXAMPLES / "queries.sql", "--data", TOWNS)
    assert page.locator(".bar").count() == page.locator("option").count() > 2
    assert sum(file["properties"]["rows"] for file in predicted) == pytest.approx(18_000, rel=0.02)
    geoshard("lake", "write", TOWNS, "--to", tmp_path / "lake", "--by", "country_code")
    page, files = report("lake", "check", tmp_path / "lake")
    assert {tmp_path / "lake" / file["properties"]["file"] for file in files} == set(tmp_path.rglob("*.parquet"))
    assert "file: country_code=" in tip_of_top_shape(page)
