"""The page as a person uses it, in a real Chromium."""

import re

import pytest
from playwright.async_api import expect

from setpoint.kinds.core_v1 import Secret

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.mark.slow
async def test_from_the_overview_to_the_cause_and_on_to_the_other_readers(shop, tab):
    await shop.order(a="tea", b="tea")
    async with shop.open() as url:
        await tab.goto(url)
        await expect(tab.locator("h1")).to_have_text("2 keys are pending")
        await expect(tab.locator(".verdict li")).to_contain_text(["no price for tea"])
        await expect(tab.locator(".plot polyline").first).to_have_attribute("points", re.compile(","))
        await tab.get_by_role("link", name=f"{shop.namespace}/a").click()
        prices = tab.locator("ul.left .node", has_text="prices")
        await expect(prices).to_contain_text("missing")

        await shop.price(tea="2")
        await expect(tab.locator("h1 .badge")).to_have_text("fine")
        await shop.price(tea="3")
        latest = tab.locator(".timeline > li").first
        await expect(latest.locator("del, ins")).to_have_text(['"2"', '"3"'])
        await expect(latest).to_contain_text(f"sentapply ConfigMap {shop.namespace}/bill-a")
        await expect(prices).to_contain_text("woke it")
        await expect(tab.locator("ul.right .node b")).to_have_text([f"{shop.namespace}/bill-a"])

        await prices.click()
        readers = tab.locator("ul.right .node b")
        await expect(readers).to_have_text([f"{shop.namespace}/a", f"{shop.namespace}/b"])
        await tab.go_back()
        await tab.locator(".node", has_text="rate(<hidden>)").click()
        await expect(tab.locator(".facts")).to_have_text("If it changed, 2 keys could wake.")
        await tab.reload()  # as for someone who is sent the link
        await expect(readers).to_have_count(2)
        await tab.get_by_role("link", name="Overview").click()
        await expect(tab.locator("h1")).to_have_text("All is well")


async def test_text_stays_text_and_no_view_is_wider_than_a_phone(shop, tab):
    await shop.order(a=MARKUP * 5)
    await tab.set_viewport_size({"width": 340, "height": 600})
    async with shop.open() as url:
        await shop.client.apply(Secret(metadata=shop.meta("keys"), string_data={"word": "plain-password"}))
        await shop.order(a=MARKUP * 6)
        for view, words in {
            "": MARKUP,
            "keys": MARKUP,
            f"key?controller=bill&namespace={shop.namespace}&name=a": MARKUP * 6,
            f"key?controller={MARKUP}": f"shop has no controller {MARKUP}",
            "objects": "Secret",
            f"object?kind=Secret&namespace={shop.namespace}&name=keys": "1 key could wake",
        }.items():
            await tab.goto(f"{url}#/{view}")
            await expect(tab.locator("main")).to_contain_text(words)
            assert await tab.locator("main img, main script").count() == 0
            assert "password" not in await tab.content()
            assert await tab.evaluate("() => document.documentElement.scrollWidth") <= 340, view


@pytest.mark.slow
async def test_by_keyboard_while_the_list_moves(shop, tab):
    await shop.price(tea="1")
    await shop.order(ann="tea", bob="tea", boris="tea")
    async with shop.open() as url:
        await tab.goto(url)
        await expect(tab.locator("h1")).to_have_text("All is well")
        await tab.keyboard.press("/")
        await expect(tab.get_by_role("searchbox")).to_be_focused()
        await tab.keyboard.type("/bo")
        names = tab.locator("tbody a")
        await expect(names).to_have_text([re.compile("bob"), re.compile("boris")])
        assert tab.url.endswith("#/keys?q=%2Fbo")
        for _ in range(9):  # past the choices of state and controller
            await tab.keyboard.press("Tab")
        await expect(names.first).to_be_focused()
        await shop.order(boris="milk")
        await expect(names).to_have_text([re.compile("boris"), re.compile("bob")])
        await tab.keyboard.press("Enter")
        await expect(tab.locator("h1")).to_contain_text("bob")


@pytest.mark.slow
async def test_it_says_when_the_operator_has_gone_and_recovers(shop, tab):
    async with shop.open() as url:
        await tab.goto(url)
        await expect(tab.locator("#live")).to_have_text("live")
    await expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    await shop.order(a="tea")
    async with shop.open():
        await expect(tab.locator("h1")).to_have_text("1 key is pending")
        await expect(tab.get_by_role("alert")).to_be_hidden()


@pytest.mark.slow
async def test_themes_and_that_a_hidden_tab_asks_nothing(shop, tab):
    body, light, dark = tab.locator("body"), "rgb(244, 245, 248)", "rgb(14, 16, 21)"
    async with shop.open() as url:
        await tab.clock.install()
        await tab.goto(url)
        await expect(body).to_have_css("background-color", light)
        await tab.emulate_media(color_scheme="dark")
        await expect(body).to_have_css("background-color", dark)
        await tab.get_by_role("button", name="theme").click()
        await tab.reload()
        await expect(body).to_have_css("background-color", light)

        await expect(tab.locator("#live")).to_have_text("live")
        await tab.evaluate("""() => {
            Object.defineProperty(document, "hidden", {value: true});
            document.dispatchEvent(new Event("visibilitychange"));
            window.asked = 0;
            window.fetch = async () => window.asked++;
        }""")
        await tab.clock.run_for(60_000)
        assert await tab.evaluate("() => window.asked") == 0
